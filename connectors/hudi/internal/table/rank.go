package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/engine/value"
)

// Rank says how new a change is: it has a value for each field that the table is ordered by. It is
// the same whichever type a column has widened to. A nil Rank is older than any other.
type Rank []value.Value

// The kinds of value in a Rank, oldest first.
var rankKinds = []value.Kind{value.KindMissing, value.KindNumber, value.KindInstant, value.KindString}

// rankable gives a value of a column one of rankKinds, unless it is a KindInt64. Text that is a time or a number counts as that.
func rankable(v value.Value) value.Value {
	switch v.Kind() {
	case value.KindInt64, value.KindInstant:
		return v
	case value.KindDate, value.KindLocalTime:
		return value.Instant(v.Time())
	case value.KindTimeOfDay:
		return value.Int64(v.Int())
	case value.KindString:
		if at, isTime := value.ParseTime(v.Text()); isTime {
			return rankable(at)
		}
		if d, err := value.ParseDecimal(v.Text()); err == nil {
			return d.Value()
		}
		return v
	default:
		if d, err := v.Decimal(); err == nil {
			return d.Value()
		}
		return value.Value{}
	}
}

// RankOf returns the rank that a row would have under a schema. Its error is the reason to reject the row with.
func RankOf(schema *rows.Type, row value.Value, orderBy []string) (Rank, error) {
	rank := make(Rank, len(orderBy))
	for i, field := range orderBy {
		if v, column := row.Get(field), schema.Column(field); column != nil && v.Present() {
			stored, err := column.Stored(v)
			if err != nil {
				return nil, fmt.Errorf("order_by: field %q: %w", field, err)
			}
			rank[i] = rankable(stored)
		}
		if rank[i].Missing() {
			return nil, fmt.Errorf("its order_by field %q has no number, time or text to tell how new it is; set the field with map", field)
		}
	}
	return rank, nil
}

// storedRank returns the rank of a row in Avro.
func storedRank(schema *rows.Type, row []byte, orderBy []string) (Rank, error) {
	rank := make(Rank, len(orderBy))
	for i, field := range orderBy {
		v, err := schema.Field(row, field)
		if err != nil {
			return nil, err
		}
		rank[i] = rankable(v)
	}
	return rank, nil
}

// StartsWithZero reports whether the first value is zero, the start of 1970 or empty text.
func (r Rank) StartsWithZero() bool {
	return slices.ContainsFunc(zeros, func(zero value.Value) bool { return compareRankable(r[0], zero) == 0 })
}

var zeros = []value.Value{value.Int64(0), value.Instant(time.Unix(0, 0)), value.String("")}

func (r Rank) olderThan(other Rank) bool { return slices.CompareFunc(r, other, compareRankable) < 0 }

func compareRankable(a, b value.Value) int {
	class := func(v value.Value) int {
		if v.Kind() == value.KindInt64 {
			return slices.Index(rankKinds, value.KindNumber)
		}
		return slices.Index(rankKinds, v.Kind())
	}
	x, notX := a.Decimal()
	y, notY := b.Decimal()
	if notX == nil && notY == nil {
		return x.Compare(y)
	}
	return cmp.Or(class(a)-class(b), a.Time().Compare(b.Time()), strings.Compare(a.Text(), b.Text()))
}

// Append adds the rank as batches and files of deleted keys store it: each value's kind, and its payload as Avro's bytes.
func (r Rank) Append(dst []byte) []byte {
	for _, v := range r {
		dst = rows.AppendText(append(dst, byte(v.Kind())), v.Payload())
	}
	return dst
}

func decodeRank(data []byte) (r Rank, _ error) {
	for c := (rows.Cursor{Rest: data}); len(c.Rest) > 0; {
		kind := value.Kind(c.Take(1)[0])
		v := value.FromPayload(kind, string(c.Text()))
		if err := c.Err(); err != nil {
			return nil, err
		}
		if err := v.Validate(); err != nil && !v.Missing() {
			return nil, err
		}
		r = append(r, v)
	}
	return r, nil
}
