package synxdb

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/engine"
	"streamctl/engine/value"
)

var errKeyFolded = errors.New("the table has a row whose key is spelled otherwise, but which the key's type or collation takes for the same; give the key a type that tells them apart, such as text")

// keyOf returns a row's key as it is staged. It fails for a value that its column would turn into another key.
func (c *compiler) keyOf(ch *change, r *row) (_ string, err error) {
	t := ch.table
	c.scratch = c.scratch[:0]
	for i, at := range t.key {
		start, column := len(c.scratch), &t.columns[at]
		if c.scratch, err = c.appendCells(c.scratch, r, t.key[i:i+1]); err != nil {
			return "", err
		}
		field := c.scratch[start : len(c.scratch)-1]
		if soleSpelling(&column.Type, field) {
			continue
		}
		ch.inexact = true
		// A plain row without a key of its own has no identity but the number that its text stands for.
		respelled := column.Class == coltype.Integer && !column.Array && (ch.record.Op != engine.OpAppend || !ch.record.Key.Missing()) && isInteger(field)
		if keeps := t.keyChecks[i]; respelled || keeps != nil && !keeps(string(field)) {
			return "", column.blame(fmt.Errorf("as %s, the key %.100q would become another, so two rows could become one; widen the column, or change the value with a map", column.stagedAs, field))
		}
	}
	return string(c.scratch), nil
}

// soleSpelling reports whether no other field for which it holds can be the same value.
func soleSpelling(t *coltype.Type, field []byte) bool {
	if t.Array || t.Class != coltype.Integer {
		return !t.Array && t.Class == coltype.Text
	}
	for i, c := range field {
		leading := i == 0 || field[i-1] == '-'
		if (c < '0' || c > '9') && (c != '-' || i > 0) || c == '0' && leading && len(field) > 1 {
			return false
		}
	}
	return true
}

func isInteger(field []byte) bool {
	_, err := strconv.ParseInt(string(bytes.TrimSpace(field)), 10, 64)
	return err == nil
}

// keyCheck reports whether a column stores a field as it is. A field that it cannot read is left to the database.
type keyCheck func(field string) bool

var typeModifiers = regexp.MustCompile(`^([a-z ]+?)(?:\((\d+)(?:,(-?\d+))?\))?(?: with(?:out)? time zone)?$`)

// keyCheckFor takes a type as the catalog writes it, and returns nil if that rounds and trims nothing.
func keyCheckFor(sqlType string) keyCheck {
	parts := typeModifiers.FindStringSubmatch(sqlType)
	if parts == nil {
		return nil
	}
	size, sized := modifier(parts[2])
	scale, _ := modifier(parts[3])
	switch kind := parts[1]; {
	case kind == "numeric" && sized:
		return numberCheck(func(n value.Decimal) bool { return n.Digits() == "" || n.Shortest().Scale() <= scale })
	case kind == "real":
		return numberCheck(func(n value.Decimal) bool {
			_, fits := n.Value().ExactFloat()
			return fits
		})
	case kind == "double precision":
		return numberCheck(func(n value.Decimal) bool {
			_, fits := n.Value().ExactDouble()
			return fits
		})
	case kind == "timestamp", kind == "time", kind == "interval":
		if !sized {
			size = 6
		}
		return func(field string) bool { return fractionDigits(field) <= size }
	case kind == "character" && sized:
		// Only a text that is padded as the column would pad it ends in a space.
		return func(field string) bool { return !strings.HasSuffix(field, " ") || textLength(field) == size }
	}
	return nil
}

func modifier(digits string) (n int, present bool) {
	n, err := strconv.Atoi(digits)
	return n, err == nil
}

func numberCheck(fits func(value.Decimal) bool) keyCheck {
	return func(field string) bool {
		n, err := value.ParseDecimal(strings.TrimSpace(field))
		return err != nil || fits(n)
	}
}

// fractionDigits counts the digits after the last point, without the zeros at their end.
func fractionDigits(field string) int {
	point := strings.LastIndexByte(field, '.')
	if point < 0 {
		return 0
	}
	rest := field[point+1:]
	return len(strings.TrimRight(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))], "0"))
}

var fieldUnescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")

func textLength(field string) int { return utf8.RuneCountInString(fieldUnescaper.Replace(field)) }

// fieldToItem turns the escapes of COPY into those of an array.
var fieldToItem = strings.NewReplacer(`\\`, `\\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `"`, `\"`)

// fieldArray collects fields, none of them null, into the literal of an array.
type fieldArray []byte

func (a *fieldArray) add(field []byte) {
	if bytes.ContainsAny(field, `\"`) {
		field = []byte(fieldToItem.Replace(string(field)))
	}
	*a = append(append(append(*a, ',', '"'), field...), '"')
}

func (a *fieldArray) literal() string { return "{" + string(bytes.TrimPrefix(*a, []byte{','})) + "}" }
