// Package extjson reads and writes values as MongoDB Extended JSON.
//
// This package is not a stable API.
package extjson

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

// The driver converts only documents, so each value travels as the one field of this one.
const (
	wrapperField = "v"
	wrapperStart = `{"` + wrapperField + `":`
)

var errZeroByte = errors.New("BSON cannot hold a name with a zero byte")

// Parser reads canonical and relaxed Extended JSON. The zero Parser is ready.
// It is not safe for concurrent use.
type Parser struct {
	plain jsonvalue.Parser
}

// Parse reads exactly one value.
func (p *Parser) Parse(text string) (value.Value, error) {
	// The driver mends broken strings in silence and ignores trailing text, so look first.
	plain, err := p.plain.Parse(text)
	if err == nil {
		err = checkFitsBSON(plain)
	}
	if err != nil {
		return value.Value{}, err
	}
	var wrapper bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(wrapperStart+text+"}"), false, &wrapper); err != nil {
		return value.Value{}, fmt.Errorf("invalid Extended JSON: %w", err)
	}
	return value.FromPayload(value.KindObject, string(wrapper)).Get(wrapperField), nil
}

// checkFitsBSON finds what the driver would round, or refuse obscurely.
func checkFitsBSON(v value.Value) error {
	if digits := v.Text(); v.Kind() == value.KindNumber && digits != "-0" && !strings.ContainsAny(digits, ".eE") {
		return errors.New("an integer does not fit 64 bits; write it as a $numberDecimal")
	}
	for name, field := range v.Fields() {
		if strings.ContainsRune(name, 0) {
			return errZeroByte
		}
		if err := checkFitsBSON(field); err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
	}
	return nil
}

// Format returns the canonical form of v. An exact decimal that did not come
// from BSON is written as a Decimal128, or fails if it has too many digits for one.
// A date or time that BSON's date cannot hold exactly is written as ISO 8601 text.
func Format(v value.Value) (string, error) {
	var b value.Builder
	b.BeginObject("")
	if err := addAsBSON(&b, wrapperField, v); err != nil {
		return "", err
	}
	text, err := bson.MarshalExtJSON(bson.Raw(b.Finish().Payload()), true, false)
	if err != nil {
		return "", fmt.Errorf("cannot be written as Extended JSON: %w", err)
	}
	return string(text[len(wrapperStart) : len(text)-1]), nil
}

func addAsBSON(b *value.Builder, name string, v value.Value) error {
	if strings.ContainsRune(name, 0) {
		return errZeroByte
	}
	if !utf8.ValidString(name) || !utf8.ValidString(v.Text()) {
		return jsonvalue.ErrNotUTF8
	}
	switch v.Kind() {
	case value.KindObject, value.KindArray:
		b.Begin(name, v.Kind())
	case value.KindNumber:
		decimal, err := toDecimal128(v.Text())
		b.Add(name, decimal)
		return err
	case value.KindDate, value.KindTimeOfDay, value.KindInstant, value.KindLocalTime:
		if asDate := value.DateTime(v.Time().UnixMilli()); v.Kind() == value.KindInstant && asDate.Time().Equal(v.Time()) {
			b.Add(name, asDate)
		} else {
			b.AddString(name, string(jsonvalue.AppendTime(nil, v)))
		}
		return nil
	default:
		b.Add(name, v)
		return nil
	}
	for inner, field := range v.Fields() {
		if err := addAsBSON(b, inner, field); err != nil {
			return fmt.Errorf("field %q: %w", inner, err)
		}
	}
	b.End()
	return nil
}

func toDecimal128(text string) (value.Value, error) {
	const longest = 7000 // beyond any Decimal128, and parsing takes quadratic time
	tooPrecise := errors.New("the number does not fit the 34 digits of a Decimal128")
	if len(text) > longest {
		return value.Value{}, tooPrecise
	}
	decimal, err := bson.ParseDecimal128(text)
	if err != nil {
		return value.Value{}, tooPrecise
	}
	_, payload, err := bson.MarshalValue(decimal)
	return value.FromPayload(value.KindDecimal128, string(payload)), err
}
