// Package ddl turns the ddl records of change streams into PostgreSQL statements.
//
// A record's text is untrusted, and in another database's dialect. It is parsed
// with a small grammar and never run: every statement is made of this package's
// own keywords and types, quoted names and integers.
package ddl

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
)

var (
	// ErrUnsupported marks a statement that is outside the grammar, or that could not be applied faithfully.
	ErrUnsupported = errors.New("unsupported DDL")
	// ErrSecondStatement marks a text that goes on after its first statement.
	ErrSecondStatement = errors.New("the DDL holds a second statement; send one statement a message")
	// ErrNoTable marks a change to a table that does not exist.
	ErrNoTable = errors.New("the table does not exist")
	// ErrDistributes marks a change to the type of a column that Greenplum distributes its table by.
	ErrDistributes = errors.New("the table is distributed by that column, whose type cannot change; " +
		"run ALTER TABLE with SET DISTRIBUTED RANDOMLY, then with ALTER COLUMN TYPE, then with SET DISTRIBUTED BY")
)

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// Kind is what a Step does, under the name by which a pipeline allows it.
type Kind string

// The kinds.
const (
	AddColumn    Kind = "add_column"
	CreateTable  Kind = "create_table"
	WidenColumn  Kind = "widen_column"
	RenameColumn Kind = "rename_column"
	DropColumn   Kind = "drop_column"
	Truncate     Kind = "truncate"
	DropTable    Kind = "drop_table"
)

// Statement is what one ddl record asks of one table.
type Statement struct {
	// Table is spelled as in the message.
	Table engine.Table

	newTable engine.Table
	// ifExists says that a missing table is no error.
	ifExists bool
	changes  []change
}

// NewTable returns the spelling under which to create the table.
func (s *Statement) NewTable() engine.Table { return s.newTable }

// Read parses a ddl record. Its value has the statement's text in "ddl" and,
// if it comes from Debezium, may describe the table too. The result is about the columns as the job's maps leave them.
func Read(r *engine.Record) (*Statement, error) {
	s, err := readUnmapped(r)
	if err == nil {
		err = mapped{r.Value}.apply(s)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func readUnmapped(r *engine.Record) (*Statement, error) {
	text := r.Value.Get("ddl").Text()
	tokens, err := lex(text, namesNoSchema(r.Table))
	if err != nil {
		return nil, err
	}
	if r.Value.Get("type").Kind() == value.KindString && r.Table.Name != "" {
		return readDescribed(r, tokens)
	}
	if len(tokens) == 0 {
		return nil, unsupported("the record holds no SQL statement")
	}
	return (&parser{tokens: tokens}).statement(r.Table)
}

// namesNoSchema reports whether a table is from a database like MySQL, whose databases hold tables directly.
func namesNoSchema(t engine.Table) bool { return t.DB != "" && t.Schema == "" }

// name is an identifier from a message.
type name struct {
	text string
	// exact says that it was in double quotes, so its case matters.
	exact bool
}

// maxNameLength is where PostgreSQL would cut a name short.
const maxNameLength = 63

// spelling returns the name to give a new object.
func (n name) spelling() string {
	if n.exact {
		return n.text
	}
	return foldCase(n.text)
}

// foldCase folds as PostgreSQL does, which leaves all but ASCII alone.
func foldCase(text string) string {
	folded := []byte(text)
	for i, c := range folded {
		if c >= 'A' && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

func checkName(text string) error {
	if text == "" || len(text) > maxNameLength || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return unsupported("%.80q cannot be a name, which has 1 to %d bytes of UTF-8 text", text, maxNameLength)
	}
	return nil
}

func quote(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
