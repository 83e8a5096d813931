package copybinary

import (
	"encoding/binary"
	"math"
	"strconv"
)

// digits returns the value of 1 to 18 digits, or else a negative number.
func digits(text []byte) (n int64) {
	if len(text) == 0 || len(text) > 18 {
		return -1
	}
	for _, c := range text {
		if c-'0' > 9 {
			return -1
		}
		n = n*10 + int64(c-'0')
	}
	return n
}

func cutSign(field []byte) (rest []byte, negative bool) {
	if len(field) > 0 && field[0] == '-' {
		return field[1:], true
	}
	return field, false
}

// integer returns the type of so many bytes.
func integer(size int) Type {
	unused := uint(64 - 8*size)
	return func(dst, field []byte) ([]byte, bool) {
		field, negative := cutSign(field)
		n := digits(field)
		ok := n >= 0
		if negative {
			n = -n
		}
		return binary.BigEndian.AppendUint64(dst, uint64(n<<unused))[:len(dst)+size], ok && n<<unused>>unused == n
	}
}

// cutDecimal takes digits, and perhaps a point and more digits. They are too few to leave the range of any type.
func cutDecimal(field []byte) (whole, fraction []byte, ok bool) {
	const longest = 100
	point := -1
	for i, c := range field {
		if c == '.' && point < 0 {
			point = i
		} else if c-'0' > 9 {
			return nil, nil, false
		}
	}
	whole = field
	if point >= 0 {
		whole, fraction = field[:point], field[point+1:]
	}
	return whole, fraction, len(whole) > 0 && (point < 0 || len(fraction) > 0) && len(field) <= longest
}

func appendDouble(dst, field []byte) ([]byte, bool) {
	unsigned, _ := cutSign(field)
	if _, _, ok := cutDecimal(unsigned); !ok {
		return dst, false
	}
	f, err := strconv.ParseFloat(string(field), 64)
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)), err == nil
}

// appendNumeric writes groups of four digits, counted from the point. The server strips zeros and rounds to the column's scale.
func appendNumeric(dst, field []byte) ([]byte, bool) {
	const group, minus = 4, 0x4000
	field, negative := cutSign(field)
	whole, fraction, ok := cutDecimal(field)
	if !ok {
		return dst, false
	}
	before, after, sign := (len(whole)+group-1)/group, (len(fraction)+group-1)/group, 0
	if negative {
		sign = minus
	}
	for _, n := range [...]int{before + after, before - 1, sign, len(fraction)} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(n))
	}
	for size := len(whole) - (before-1)*group; len(whole) > 0; whole, size = whole[size:], group {
		dst = binary.BigEndian.AppendUint16(dst, uint16(digits(whole[:size])))
	}
	for len(fraction) > 0 {
		size := min(len(fraction), group)
		dst, fraction = binary.BigEndian.AppendUint16(dst, uint16(digits(fraction[:size])*powersOfTen[group-size])), fraction[size:]
	}
	return dst, true
}

var powersOfTen = [...]int64{1, 10, 100, 1000, 10_000, 100_000}
