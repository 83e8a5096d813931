// Package extsort sorts any amount of entries into groups, in bounded memory.
// What does not fit goes to a file in the system's folder for temporary files.
package extsort

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// entryOverhead is what sorting takes for each entry.
	entryOverhead = 32
	// Each group's buffer is a list of chunks, which grow from the one size to the other.
	firstChunk, largestChunk = 512, 256 << 10
	// mergeMemory is shared among the runs of a group that is being read.
	mergeMemory = 8 << 20
)

// Sorter holds groups. It is not safe for concurrent use.
type Sorter struct {
	memory, held int
	// buffered lists the groups that have entries in memory.
	buffered []*Group
	// spare holds chunks of the largest size for use again.
	spare [][]byte

	file *os.File
	// linked says that the system would not remove the file while it is open.
	linked bool
	out    *bufio.Writer
	size   int64
}

// New returns a Sorter that holds about so many bytes in memory.
func New(memory int) *Sorter { return &Sorter{memory: memory} }

// Group is a list of entries, each a key and a value.
type Group struct {
	// Count and Bytes measure what was added.
	Count, Bytes int64

	sorter *Sorter
	sorted bool
	chunks [][]byte
	// inMemory counts the entries in chunks.
	inMemory int
	runs     []run
}

// run is a stretch of the file.
type run struct{ offset, size int64 }

// NewGroup returns a group that keeps its entries in the order of their adding.
// If it is sorted, that holds among the entries of a key, and the keys ascend.
func (s *Sorter) NewGroup(sorted bool) *Group { return &Group{sorter: s, sorted: sorted} }

// Add copies an entry. It may not be called while a group of the same Sorter is being read.
func (g *Group) Add(key, value []byte) error {
	s, size := g.sorter, 2*binary.MaxVarintLen32+len(key)+len(value)
	last := len(g.chunks) - 1
	if last < 0 || cap(g.chunks[last])-len(g.chunks[last]) < size {
		g.grow(size)
		last++
	}
	chunk := binary.AppendUvarint(binary.AppendUvarint(g.chunks[last], uint64(len(key))), uint64(len(value)))
	g.chunks[last] = append(append(chunk, key...), value...)
	g.Count, g.inMemory, g.Bytes = g.Count+1, g.inMemory+1, g.Bytes+int64(len(key)+len(value))
	if g.sorted {
		s.held += entryOverhead
	}
	if s.held < s.memory {
		return nil
	}
	return explain(s.spill())
}

func (g *Group) grow(least int) {
	s, size := g.sorter, firstChunk
	if len(g.chunks) == 0 {
		s.buffered = append(s.buffered, g)
	} else {
		size = min(2*cap(g.chunks[len(g.chunks)-1]), largestChunk)
	}
	size = max(size, least)
	s.held += size
	if last := len(s.spare) - 1; size == largestChunk && last >= 0 {
		g.chunks, s.spare = append(g.chunks, s.spare[last]), s.spare[:last]
		return
	}
	g.chunks = append(g.chunks, make([]byte, 0, size))
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sorting rows in a temporary file (TMPDIR names its folder): %w", err)
}

func (s *Sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "streamctl-hudi-"); err != nil {
			return err
		}
		s.linked = os.Remove(s.file.Name()) != nil // Without a name, it goes when the process does.
		s.out = bufio.NewWriterSize(s.file, 64<<10)
	}
	for _, g := range s.buffered {
		r := run{offset: s.size}
		for _, piece := range g.pieces() {
			if _, err := s.out.Write(piece); err != nil {
				return err
			}
			r.size += int64(len(piece))
		}
		for _, chunk := range g.chunks {
			if cap(chunk) == largestChunk {
				s.spare = append(s.spare, chunk[:0])
			}
		}
		g.runs, g.chunks, g.inMemory, s.size = append(g.runs, r), nil, 0, s.size+r.size
	}
	s.buffered, s.held = nil, 0
	return s.out.Flush()
}

// split takes apart the entry that starts b.
func split(b []byte) (key, value []byte, size int) {
	keySize, n := binary.Uvarint(b)
	valueSize, m := binary.Uvarint(b[n:])
	middle := n + m + int(keySize)
	size = middle + int(valueSize)
	return b[n+m : middle], b[middle:size], size
}

// pieces returns the entries that are in memory, in order, and some whole ones in each piece.
func (g *Group) pieces() [][]byte {
	if !g.sorted {
		return g.chunks
	}
	entries := make([][]byte, 0, g.inMemory)
	for _, chunk := range g.chunks {
		for len(chunk) > 0 {
			_, _, size := split(chunk)
			entries, chunk = append(entries, chunk[:size]), chunk[size:]
		}
	}
	order := make([]int32, len(entries))
	for i := range order {
		order[i] = int32(i)
	}
	// A stable sort would move entries far more often.
	slices.SortFunc(order, func(i, j int32) int {
		a, _, _ := split(entries[i])
		b, _, _ := split(entries[j])
		return cmp.Or(bytes.Compare(a, b), int(i-j))
	})
	sorted := make([][]byte, len(entries))
	for place, i := range order {
		sorted[place] = entries[i]
	}
	return sorted
}

// Close removes the file.
func (s *Sorter) Close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if s.linked {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return explain(err)
}

// Reader goes through the entries of a group.
type Reader struct {
	// Key and Value are valid until the next call of Next.
	Key, Value []byte

	sorted, started bool
	// sources has the current entry first. For a sorted group it is a heap.
	sources sources
	err     error
}

// Read starts at the group's first entry. A Sorter that has outgrown its memory gives that up now, for the reader's own work.
func (g *Group) Read() *Reader {
	r := &Reader{sorted: g.sorted}
	if s := g.sorter; s.file != nil {
		r.err = s.spill()
		s.spare = nil
	}
	bufferSize := min(max(mergeMemory/int64(len(g.runs)+1), 4<<10), largestChunk)
	for i, run := range g.runs {
		in := bufio.NewReaderSize(io.NewSectionReader(g.sorter.file, run.offset, run.size), int(min(bufferSize, run.size)))
		r.sources = append(r.sources, &source{age: i, in: in})
	}
	r.sources = append(r.sources, &source{age: len(g.runs), pieces: g.pieces()})
	return r
}

// Next moves to the next entry, and reports whether there is one.
func (r *Reader) Next() bool {
	switch {
	case !r.sorted:
		for len(r.sources) > 0 && !r.advance(r.sources[0]) {
			r.sources = r.sources[1:]
		}
	case !r.started:
		r.sources, r.started = slices.DeleteFunc(r.sources, func(s *source) bool { return !r.advance(s) }), true
		heap.Init(&r.sources)
	case len(r.sources) == 0:
	case r.advance(r.sources[0]):
		heap.Fix(&r.sources, 0)
	default:
		heap.Pop(&r.sources)
	}
	if r.err != nil || len(r.sources) == 0 {
		return false
	}
	r.Key, r.Value = r.sources[0].key, r.sources[0].value
	return true
}

// Err returns what ended the reading early.
func (r *Reader) Err() error { return explain(r.err) }

func (r *Reader) advance(s *source) bool {
	err := s.advance()
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return err == nil
}

// source is a run in the file, or the entries in memory.
type source struct {
	age        int
	key, value []byte

	in     *bufio.Reader
	buf    []byte
	pieces [][]byte
}

func (s *source) advance() error {
	if s.in != nil {
		return s.read()
	}
	if len(s.buf) == 0 {
		if len(s.pieces) == 0 {
			return io.EOF
		}
		s.buf, s.pieces = s.pieces[0], s.pieces[1:]
	}
	var size int
	s.key, s.value, size = split(s.buf)
	s.buf = s.buf[size:]
	return nil
}

func (s *source) read() error {
	keySize, err := binary.ReadUvarint(s.in)
	if err != nil {
		return err
	}
	valueSize, err := binary.ReadUvarint(s.in)
	if err == nil {
		s.buf = slices.Grow(s.buf[:0], int(keySize+valueSize))[:keySize+valueSize]
		s.key, s.value = s.buf[:keySize], s.buf[keySize:]
		_, err = io.ReadFull(s.in, s.buf)
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// sources implements heap.Interface.
type sources []*source

func (h sources) Len() int      { return len(h) }
func (h sources) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h sources) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(h[i].key, h[j].key), h[i].age-h[j].age) < 0
}
func (*sources) Push(any) { panic("extsort: no source is added to a merge") }
func (h *sources) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
