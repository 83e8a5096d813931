// Package config reads YAML into tagged config structs and reports every
// fault with its position. No other package imports the YAML library.
//
// Messages never repeat a value, because any value may be a misplaced secret.
// They repeat names, but only as far as Excerpt allows.
//
// This package is not a stable API.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"streamctl/internal/textfile"
)

// The limits of a document once its aliases and variables are expanded.
const (
	maxSize  = 4 << 20
	maxDepth = 256
)

const (
	tooLarge = "a pipeline file may hold at most 4 MiB, once its aliases and variables are expanded"
	tooDeep  = "a pipeline file may have at most 256 levels of nesting"
)

// Position is a place in a document. Both numbers count from 1.
type Position struct{ Line, Column int }

// Start is the position of faults that concern a whole document.
var Start = Position{1, 1}

// Problem is one fault in a document.
type Problem struct {
	Position
	Message string
}

func (p Problem) String() string { return fmt.Sprintf("%d:%d: %s", p.Line, p.Column, p.Message) }

// Environment is what a document may refer to outside itself.
type Environment struct {
	// Dir is where relative paths start.
	Dir       string
	LookupEnv func(name string) (value string, set bool)
	Open      func(path string) (io.ReadCloser, error)
}

// OS returns the process's variables and files, for a document in dir.
func OS(dir string) Environment {
	return Environment{dir, os.LookupEnv, func(path string) (io.ReadCloser, error) { return os.Open(path) }}
}

// Resolve returns the path to open for one that a document names.
func (e Environment) Resolve(path string) string {
	if path == "" || path == "-" || filepath.IsAbs(path) {
		return path
	}
	if joined := filepath.Join(e.Dir, path); joined != "-" {
		return joined
	}
	return "./-"
}

// ReadFile returns a file's content, but no more than Parse needs to see that it is too large.
func (e Environment) ReadFile(path string) ([]byte, error) {
	f, err := e.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	return data, errors.Join(err, f.Close())
}

// Document is a parsed file and the problems found in it so far.
type Document struct {
	// Root is Broken if the file could not be parsed, and Null if it is empty.
	Root *Node

	env      Environment
	problems []Problem
}

// Parse reads one YAML document, expands its aliases and merge keys, and fills in its variables.
func Parse(data []byte, env Environment) *Document {
	d := &Document{Root: &Node{Kind: Broken, Position: Start}, env: env}
	if len(data) > maxSize {
		d.Report(Start, "", tooLarge)
		return d
	}
	text, err := textfile.UTF8.Decode(string(data))
	if bad, ok := errors.AsType[*textfile.EncodingError](err); ok {
		d.Report(Position{bad.Line, bad.Column}, "", bad.Error())
		return d
	}
	if parsed := d.parseYAML(text); parsed != nil {
		d.Root = d.expand(parsed)
	}
	return d
}

// Report adds a problem with the value at a dotted path, which may be empty.
func (d *Document) Report(at Position, path, message string) {
	if path != "" {
		message = path + ": " + message
	}
	d.problems = append(d.problems, Problem{at, message})
}

// Problems returns each problem once, in the order of the file.
func (d *Document) Problems() []Problem {
	slices.SortFunc(d.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	})
	d.problems = slices.Compact(d.problems)
	return d.problems
}

// Top returns the root as an entry with no key.
func (d *Document) Top() Entry { return Entry{Position: Start, Value: d.Root} }
