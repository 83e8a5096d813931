package file

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	gzipStart = "\x1f\x8b\x08"
	zstdStart = "\x28\xb5\x2f\xfd"
	// longestStart is the length of the longest start in compressions.
	longestStart = 10
)

type compression struct {
	// start is how such a file begins. A question mark stands for any byte.
	start string
	open  func(io.Reader) (io.Reader, error)
}

var compressions = []compression{
	{gzipStart, func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{zstdStart, openZstd},
	{"\x50\x2a\x4d\x18", openZstd}, // A frame to skip, with which pzstd begins.
	{"BZh?1AY&SY", openBzip2},
	{"BZh?\x17\x72\x45\x38\x50\x90", openBzip2}, // An empty file.
}

// openZstd returns a decoder that has no goroutines, and so needs no closing.
func openZstd(r io.Reader) (io.Reader, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
}

func openBzip2(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }

// compressionOf returns the compression of a file that begins with start, or nil. undecided says that more bytes could change the answer.
func compressionOf(start []byte) (_ *compression, undecided bool) {
	for i, c := range compressions {
		n := 0
		for n < min(len(start), len(c.start)) && (start[n] == c.start[n] || c.start[n] == '?') {
			n++
		}
		if n == len(c.start) {
			return &compressions[i], false
		}
		undecided = undecided || n == len(start)
	}
	return nil, undecided
}

var (
	errCutShort = errors.New("the compressed data is cut short; let it be written to its end, or get it again")
	errDamaged  = errors.New("the compressed data is damaged")
)

// unpacker gives the content of a stream that may be compressed. It reads nothing before its first Read.
type unpacker struct {
	packed   io.Reader
	unpacked io.Reader
	plain    bool
}

func (u *unpacker) Read(p []byte) (n int, err error) {
	if u.unpacked == nil {
		err = u.open()
	}
	if err == nil {
		n, err = u.unpacked.Read(p)
	}
	switch {
	case err == nil || u.plain || errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return n, errCutShort
	default:
		return n, fmt.Errorf("%w: %w", errDamaged, err)
	}
}

// open waits for no more bytes than it takes to decide, since a person may be typing them.
func (u *unpacker) open() error {
	buffered := bufio.NewReaderSize(u.packed, blockSize)
	for n := 1; ; n++ {
		start, err := buffered.Peek(n)
		c, undecided := compressionOf(start)
		switch {
		case c != nil:
			unpacked, err := c.open(buffered)
			if err == nil {
				u.unpacked = unpacked
			}
			return err
		case errors.Is(err, io.EOF):
			u.unpacked, u.plain = bytes.NewReader(start), true
			return nil
		case err != nil || !undecided:
			u.unpacked, u.plain = buffered, true
			return err
		}
	}
}
