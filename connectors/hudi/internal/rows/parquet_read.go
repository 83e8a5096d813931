package rows

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

var errLayout = errors.New("the file holds another type than the table's schema has")

func openParquet(r io.ReaderAt, size int64, bufferSize int) (*parquet.File, error) {
	return parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(bufferSize))
}

// ReadParquet passes on each row of a base file in Avro, under t, which is a type WithMeta.
// The bytes are valid during the call. Columns that the file lacks are null.
func ReadParquet(r io.ReaderAt, size int64, t *Type, each func(datum []byte) error) error {
	file, err := openParquet(r, size, t.perColumn(16<<20, 1<<20))
	if err != nil {
		return err
	}
	root, err := bind(t, file.Root())
	if err != nil {
		return err
	}
	a := assembler{columns: make([][]parquet.Value, root.end)}
	for _, group := range file.RowGroups() {
		rows := group.Rows()
		if err := errors.Join(a.readRows(rows, root, each), rows.Close()); err != nil {
			return err
		}
	}
	return nil
}

// ReadKeys passes on the record key of each row of a base file, reading no other column.
func ReadKeys(r io.ReaderAt, size int64, each func(key []byte)) error {
	file, err := openParquet(r, size, 1<<20)
	if err != nil {
		return err
	}
	column := file.Root().Column(RecordKeyColumn)
	if column == nil || !column.Leaf() {
		return inField(RecordKeyColumn, errLayout)
	}
	values := make([]parquet.Value, batchValues)
	for _, group := range file.RowGroups() {
		keys := parquet.NewColumnChunkValueReader(group.ColumnChunks()[column.Index()])
		for err = nil; err == nil; {
			var n int
			n, err = keys.ReadValues(values)
			for _, key := range values[:n] {
				each(key.ByteArray())
			}
		}
		if err := errors.Join(unlessEOF(err), keys.Close()); err != nil {
			return err
		}
	}
	return nil
}

func unlessEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // One that is wrapped is a file that ends too early.
		return nil
	}
	return err
}

// bind finds t in a file's schema. A field that the file lacks has no columns.
func bind(t *Type, column *parquet.Column) (*level, error) {
	if column == nil {
		if !t.nullable {
			return nil, errors.New("the file lacks it")
		}
		return &level{Type: t}, nil
	}
	l := &level{Type: t, defined: column.MaxDefinitionLevel(), first: math.MaxInt}
	if column.Leaf() {
		l.first, l.end = column.Index(), column.Index()+1
		if t.kind == Record || t.items != nil || !t.reads(column.Type()) {
			return nil, errLayout
		}
		return l, nil
	}
	members, columns, err := l.members(column)
	if err != nil {
		return nil, err
	}
	for i, member := range members {
		child, err := bind(member.Type, columns[i])
		if err != nil {
			return nil, inField(member.name, err)
		}
		l.inner = append(l.inner, child)
		if child.end > 0 {
			l.first, l.end = min(l.first, child.first), max(l.end, child.end)
		}
	}
	if l.end == 0 {
		return nil, errLayout
	}
	return l, nil
}

// members pairs the types within l with the columns of a group.
func (l *level) members(group *parquet.Column) (members []field, columns []*parquet.Column, _ error) {
	children := group.Columns()
	if l.kind == Record {
		for _, child := range children {
			if !l.Has(child.Name()) {
				return nil, nil, inField(child.Name(), errors.New("the table's schema lacks it"))
			}
		}
		for _, f := range l.fields {
			columns = append(columns, group.Column(f.name))
		}
		return l.fields, columns, nil
	}
	if l.items == nil || len(children) != 1 || !children[0].Repeated() {
		return nil, nil, errLayout
	}
	entry := children[0]
	l.repeated, columns = entry.MaxRepetitionLevel(), entry.Columns()
	members = []field{{name: "item", Type: l.items}}
	switch {
	case l.kind == Map && len(columns) == 2:
		return slices.Insert(members, 0, field{name: "key", Type: &Type{kind: String}}), columns, nil
	case l.kind == Map:
		return nil, nil, errLayout
	case len(columns) != 1 || entry.Name() == "array" || strings.HasSuffix(entry.Name(), "_tuple"):
		return members, []*parquet.Column{entry}, nil // Parquet's rule for lists in the older form.
	default:
		return members, columns, nil
	}
}

// reads reports whether the values of a column mean the same under t.
func (t *Type) reads(stored parquet.Type) bool {
	wanted := t.requiredNode().Type()
	if t.logical != "" && fmt.Sprint(stored.LogicalType()) != fmt.Sprint(wanted.LogicalType()) {
		return false
	}
	return stored.Kind() == wanted.Kind() && (t.kind != Fixed || stored.Length() == t.size) ||
		stored.Kind() == parquet.Int32 && t.kind == Long
}

// assembler turns columns into Avro.
type assembler struct {
	// columns holds what is left of the current row.
	columns [][]parquet.Value
	datum   []byte
	err     error
}

func (a *assembler) readRows(rows parquet.Rows, root *level, each func([]byte) error) error {
	batch := make([]parquet.Row, 32)
	for {
		n, readErr := rows.ReadRows(batch)
		for _, row := range batch[:n] {
			for i, values := range row.Range {
				a.columns[i] = values
			}
			a.datum = a.datum[:0]
			a.assemble(root)
			if a.err != nil {
				return a.err
			}
			if err := each(a.datum); err != nil {
				return err
			}
		}
		if readErr != nil {
			return unlessEOF(readErr)
		}
	}
}

func (a *assembler) assemble(l *level) {
	if l.end > 0 && len(a.columns[l.first]) == 0 {
		a.err = errLayout
		return
	}
	null := l.end == 0 || a.columns[l.first][0].DefinitionLevel() < l.defined
	a.datum = appendBranch(a.datum, l.Type, null)
	switch {
	case null && !l.nullable:
		a.err = errors.New("the file holds a null where the table's schema allows none")
	case null:
		a.skip(l)
	case l.kind == Record:
		for _, member := range l.inner {
			a.assemble(member)
		}
	case l.items != nil:
		a.assembleItems(l)
	default:
		a.leaf(l.Type, a.columns[l.first][0])
		a.skip(l)
	}
}

// assembleItems gives each item a block of its own, which spares counting them first.
func (a *assembler) assembleItems(l *level) {
	more := a.columns[l.first][0].DefinitionLevel() > l.defined
	if !more {
		a.skip(l)
	}
	for more && a.err == nil {
		a.datum = binary.AppendVarint(a.datum, 1)
		for _, part := range l.inner {
			a.assemble(part)
		}
		more = len(a.columns[l.first]) > 0 && a.columns[l.first][0].RepetitionLevel() >= l.repeated
	}
	a.datum = append(a.datum, 0)
}

func (a *assembler) skip(l *level) {
	for i := l.first; i < l.end; i++ {
		a.columns[i] = a.columns[i][min(1, len(a.columns[i])):]
	}
}

func (a *assembler) leaf(t *Type, v parquet.Value) {
	switch t.kind {
	case Boolean:
		a.datum = append(a.datum, v.Byte())
	case Int, Long:
		n := v.Int64()
		if v.Kind() == parquet.Int32 {
			n = int64(v.Int32())
		}
		a.datum = binary.AppendVarint(a.datum, n)
	case Float:
		a.datum = binary.LittleEndian.AppendUint32(a.datum, math.Float32bits(v.Float()))
	case Double:
		a.datum = binary.LittleEndian.AppendUint64(a.datum, math.Float64bits(v.Double()))
	case Fixed:
		a.datum = append(a.datum, v.ByteArray()...)
	case Enum:
		i := slices.Index(t.symbols, string(v.ByteArray()))
		a.datum = binary.AppendVarint(a.datum, int64(i))
		if i < 0 {
			a.err = errLayout
		}
	default:
		a.datum = AppendText(a.datum, v.ByteArray())
	}
}
