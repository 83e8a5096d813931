package coltype

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// The values of Settings.BinaryText.
const (
	Base64 = "base64"
	Hex    = "hex"
)

func (t *Type) appendBytes(dst []byte, v value.Value, s *schema.Schema) (_ []byte, err error) {
	var data []byte
	switch kind := v.Kind(); {
	case kind == value.KindBinary:
		_, bytes := v.Binary()
		data = []byte(bytes)
	case kind == value.KindObjectID:
		data = []byte(v.Payload())
	case kind != value.KindString, t.Maker == FromRows && t.BinaryText == "":
		return dst, t.mismatch(v, s)
	case strings.HasPrefix(v.Text(), `\x`):
		return append(dst, v.Text()...), nil
	default:
		data, err = t.decodeBytes(v.Text())
	}
	return hex.AppendEncode(append(dst, `\x`...), data), err
}

func (t *Type) decodeBytes(text string) ([]byte, error) {
	fromHex, notHex := hex.DecodeString(text)
	switch {
	case t.BinaryText == Hex && notHex != nil:
		return nil, errors.New("the text is not hex digits, as binary_text says that it is")
	case t.BinaryText == Hex:
		return fromHex, nil
	case t.BinaryText == "" && notHex == nil && text != "":
		return nil, errors.New("the text could be hex or Base64; set the sink's binary_text to hex or base64")
	}
	encoding := base64.StdEncoding
	if strings.ContainsAny(text, "-_") && t.BinaryText == Base64 {
		encoding = base64.URLEncoding
	}
	data, err := encoding.Strict().DecodeString(text)
	if err != nil {
		return nil, errors.New(`text for a bytea column must be Base64, or \x and hex digits`)
	}
	return data, nil
}

// bitLength returns how many bits a schema declares, or zero if it sets no limit that a column could have.
func bitLength(s *schema.Schema) int {
	const mostBits = 80 << 20
	if s.Logical() != schema.LogicalBits || s.Length() > mostBits {
		return 0
	}
	return s.Length()
}

func (t *Type) appendBits(dst []byte, v value.Value, s *schema.Schema) (_ []byte, err error) {
	start, fixed := len(dst), t.name == "bit" && t.modifier > 0
	switch kind := v.Kind(); {
	case kind == value.KindBinary && s.Logical() == schema.LogicalBits:
		// Debezium drops leading zeros, and does not say whether the source's length was fixed.
		length := 0
		if t.Maker != User {
			length = bitLength(s)
		} else if fixed {
			length = t.modifier
		}
		dst, err = appendPaddedBits(dst, v, s, length)
	case kind == value.KindBool && v.Bool(), v.IsNumber() && v.Int() == 1:
		dst = append(dst, '1')
	case kind == value.KindBool, v == value.Int64(0), v == value.Int32(0):
		dst = append(dst, '0')
	case kind == value.KindString && (t.Maker == User || strings.Trim(v.Text(), "01") == ""):
		dst = append(dst, v.Text()...)
	default:
		return dst, t.mismatch(v, s)
	}
	if err == nil && fixed && t.Maker != User && len(dst)-start != t.modifier {
		err = t.widenTo(sqlVarbit)
	}
	return dst, err
}

// appendPaddedBits appends Debezium's Bits as digits, at least one, with zeros in front up to a length.
func appendPaddedBits(dst []byte, v value.Value, s *schema.Schema, length int) ([]byte, error) {
	digits, err := s.Interpret(v)
	if err != nil {
		return dst, fmt.Errorf("reading the bits: %w", err)
	}
	zeros := max(length, 1) - len(digits.Text())
	return append(append(dst, strings.Repeat("0", max(zeros, 0))...), digits.Text()...), nil
}
