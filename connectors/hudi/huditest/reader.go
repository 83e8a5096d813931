package huditest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/twmb/avro"

	"streamctl/internal/objects"
	"streamctl/internal/vfs"
)

var (
	completedFile = regexp.MustCompile(`^(\d+)\.(delta)?commit$`)
	baseFile      = regexp.MustCompile(`^([^._]+)_.*_(\d+)\.parquet$`)
	logFile       = regexp.MustCompile(`^\.([^_]+)_(\d+)\.log\.(\d+)_`)

	deleteList = avro.MustParse(`{"type": "array", "items": {"type": "record", "name": "D", "fields": [
		{"name": "key", "type": ["null", "string"]}, {"name": "partition", "type": ["null", "string"]},
		{"name": "order", "type": ["null", "boolean", "int"]}]}}`)
)

// Table reads a table by the rules of Hudi's readers, as far as its flat columns go. It fails the test on any fault.
type Table struct {
	t     testing.TB
	Store objects.Store
}

// Open returns the table in a store.
func Open(t testing.TB, store objects.Store) Table { return Table{t, store} }

// Folder returns the table in a local folder.
func Folder(t testing.TB, dir string) Table {
	store, err := objects.Open(t.Context(), objects.Location{Folder: dir}, objects.DiskOptions{Scratch: ".hoodie/.temp"})
	tb := Table{t, store}
	tb.must(err)
	return tb
}

// Memory returns an empty table that is kept in memory, for tests that a disk would make slow.
func Memory(t testing.TB) Table {
	return Table{t, objects.InFolder(vfs.NewMemory(), "/memory/items", objects.DiskOptions{})}
}

func (tb Table) must(err error) {
	tb.t.Helper()
	if err != nil {
		tb.t.Fatal(err)
	}
}

// File returns the content of a file.
func (tb Table) File(name string) []byte {
	data, err := objects.Get(tb.t.Context(), tb.Store, name)
	tb.must(err)
	return data
}

// Files lists the paths of all files under a folder.
func (tb Table) Files(folder string) (names []string) {
	entries, err := tb.Store.List(tb.t.Context(), folder)
	tb.must(err)
	for _, entry := range entries {
		if name := path.Join(folder, entry.Name); entry.Folder {
			names = append(names, tb.Files(name)...)
		} else {
			names = append(names, name)
		}
	}
	return names
}

// Commits returns the names of the completed commits and compactions, oldest first.
func (tb Table) Commits() (names []string) {
	entries, err := tb.Store.List(tb.t.Context(), ".hoodie")
	tb.must(err)
	for _, entry := range entries {
		if completedFile.MatchString(entry.Name) {
			names = append(names, entry.Name)
		}
	}
	return names
}

type row map[string]any

// Rows returns the given columns of each row, joined by "|", sorted.
func (tb Table) Rows(columns ...string) (lines []string) {
	commits := tb.Commits()
	if len(commits) == 0 {
		return nil
	}
	committed := func(instant string) bool {
		return instant+"." < commits[0] && !strings.HasPrefix(commits[0], instant) ||
			slices.ContainsFunc(commits, func(name string) bool { return strings.HasPrefix(name, instant+".") })
	}
	files := tb.Files("")
	latest := map[[2]string]string{}
	for _, name := range files {
		parts := append(baseFile.FindStringSubmatch(path.Base(name)), logFile.FindStringSubmatch(path.Base(name))...)
		if parts != nil && committed(parts[2]) {
			group := [2]string{path.Dir(name), parts[1]}
			latest[group] = max(latest[group], parts[2])
		}
	}
	for group, instant := range latest {
		if !slices.Contains(files, path.Join(group[0], ".hoodie_partition_metadata")) {
			tb.t.Fatalf("the partition %s has no marker", group[0])
		}
		for _, r := range tb.slice(files, group, instant, committed) {
			var cells []string
			for _, column := range columns {
				cells = append(cells, cell(r[column]))
			}
			lines = append(lines, strings.Join(cells, "|"))
		}
	}
	slices.Sort(lines)
	return lines
}

// cell gives a value the same text whether it is from a log or from a base file.
func cell(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return v.FloatString(digits)
	default:
		return fmt.Sprint(v)
	}
}

// leaf returns a value of a base file as a log would have it.
func leaf(v parquet.Value, of parquet.Type) any {
	const secondsPerDay = 24 * 60 * 60
	var annotation format.LogicalTypeValue
	if of.LogicalType() != nil {
		annotation = of.LogicalType().Value
	}
	switch logical := annotation.(type) {
	case *format.DateType:
		return time.Unix(int64(v.Int32())*secondsPerDay, 0)
	case *format.TimestampType:
		return time.UnixMicro(v.Int64() * logical.Unit.Value.Duration().Microseconds())
	case *format.DecimalType:
		unscaled := new(big.Int).SetBytes(v.ByteArray())
		if bits := 8 * len(v.ByteArray()); unscaled.BitLen() == bits {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(bits)))
		}
		return new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(logical.Scale)), nil))
	}
	if v.Kind() == parquet.Double {
		return v.Double()
	}
	return strings.Clone(v.String())
}

func (tb Table) slice(files []string, group [2]string, instant string, committed func(string) bool) (rows []row) {
	logs := map[int]string{}
	for _, name := range files {
		parts := append(baseFile.FindStringSubmatch(path.Base(name)), logFile.FindStringSubmatch(path.Base(name))...)
		switch {
		case parts == nil || path.Dir(name) != group[0] || parts[1] != group[1] || parts[2] != instant:
		case len(parts) == 3:
			rows = append(rows, tb.base(name)...)
		default:
			version, err := strconv.Atoi(parts[3])
			tb.must(err)
			if logs[version] != "" {
				tb.t.Fatalf("%s and %s have one version", name, logs[version])
			}
			logs[version] = name
		}
	}
	changed := map[any]row{}
	for _, version := range slices.Sorted(maps.Keys(logs)) {
		tb.log(tb.File(logs[version]), committed, changed)
	}
	rows = slices.DeleteFunc(rows, func(r row) bool {
		_, replaced := changed[r["_hoodie_record_key"]]
		return replaced
	})
	return slices.DeleteFunc(slices.AppendSeq(rows, maps.Values(changed)), func(r row) bool { return r == nil })
}

func (tb Table) base(name string) (rows []row) {
	reader := parquet.NewReader(bytes.NewReader(tb.File(name)))
	columns := reader.Schema().Columns()
	for buffer := make([]parquet.Row, 1); ; {
		n, err := reader.ReadRows(buffer)
		if n == 1 {
			r := row{}
			for _, v := range buffer[0] {
				if !v.IsNull() {
					column, _ := reader.Schema().Lookup(columns[v.Column()]...)
					r[strings.Join(columns[v.Column()], ".")] = leaf(v, column.Node.Type())
				}
			}
			rows = append(rows, r)
		}
		if errors.Is(err, io.EOF) {
			tb.must(reader.Close())
			return rows
		}
		tb.must(err)
	}
}

// log applies the blocks of a log file. A deleted key has a nil row.
func (tb Table) log(data []byte, committed func(string) bool, changed map[any]row) {
	take := func(n int) (taken []byte) {
		taken, data = data[:n], data[n:]
		return taken
	}
	int32At := func() int { return int(binary.BigEndian.Uint32(take(4))) }
	int64At := func() int { return int(binary.BigEndian.Uint64(take(8))) }
	for len(data) > 0 {
		magic, size, rest := string(take(6)), int64At(), data
		if size > len(data) {
			return // Readers skip a block that is cut short.
		}
		rest = rest[size:]
		if magic != "#HUDI#" || int(binary.BigEndian.Uint64(data[size-8:])) != size+6 || int32At() != 1 {
			tb.t.Fatal("a log block is corrupt")
		}
		kind, headers := int32At(), map[int]string{}
		for range int32At() {
			key := int32At()
			headers[key] = string(take(int32At()))
		}
		int64At()
		switch {
		case !committed(headers[0]):
		case kind == 3:
			schema := avro.MustParse(headers[2])
			take(4)
			for range int32At() {
				var r map[string]any
				_, err := schema.Decode(take(int32At()), &r)
				tb.must(err)
				changed[r["_hoodie_record_key"]] = r
			}
		case kind == 1:
			var deletes []map[string]any
			take(4)
			_, err := deleteList.Decode(take(int32At()), &deletes)
			tb.must(err)
			for _, d := range deletes {
				changed[d["key"]] = nil
			}
		}
		data = rest
	}
}
