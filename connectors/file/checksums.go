package file

import (
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
)

// checksums cover every byte of the start of a file, where a fingerprint has samples.
type checksums struct {
	Whole uint32 `json:"whole"`
	// Prefixes are those of the first 1, 2, 4, 8... bytes. By them a shorter copy of the file is known.
	Prefixes []uint32 `json:"prefixes"`
}

// extend adds data, which lies at offset in the file.
func (c *checksums) extend(offset int64, data []byte) {
	for len(data) > 0 {
		next := int64(1) << len(c.Prefixes)
		n := min(int64(len(data)), next-offset)
		c.Whole = crc32.Update(c.Whole, castagnoli, data[:n])
		if offset, data = offset+n, data[n:]; offset == next {
			c.Prefixes = append(c.Prefixes, c.Whole)
		}
	}
}

// openingOf returns the checksums of the first block of a file, or of as much as there is.
func openingOf(file io.ReaderAt) (opening checksums, err error) {
	block := make([]byte, blockSize)
	n, err := file.ReadAt(block, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	opening.extend(0, block[:n])
	return opening, err
}

// cover reports whether c can be the checksums of length bytes.
func (c *checksums) cover(length int64) bool { return len(c.Prefixes) == bits.Len64(uint64(length)) }

// beginLike reports whether c and other agree in all the prefixes that both have, and have any.
func (c *checksums) beginLike(other *checksums) bool {
	n := min(len(c.Prefixes), len(other.Prefixes))
	return n > 0 && slices.Equal(c.Prefixes[:n], other.Prefixes[:n])
}
