package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/internal/suggest"
)

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// setChecked reads text into v and holds it to the choices and the minimum of f.
func (e Environment) setChecked(v reflect.Value, text string, f Field) error {
	if len(f.Enum) > 0 && !slices.Contains(f.Enum, text) {
		return errors.New("unknown choice; " + suggest.Advice(text, f.Enum))
	}
	if err := e.set(v, text); err != nil || f.Min == "" {
		return err
	}
	least := reflect.New(v.Type()).Elem()
	if err := e.set(least, f.Min); err != nil {
		panic(fmt.Sprintf("config: the min of %s: %v", f.Key, err))
	}
	if v.CanInt() && v.Int() < least.Int() || v.CanUint() && v.Uint() < least.Uint() || v.CanFloat() && v.Float() < least.Float() {
		return errors.New("must be at least " + f.Min)
	}
	return nil
}

// set goes by v's type alone, not by the type that YAML would guess: "5" can be a number, and 007 a text.
func (e Environment) set(v reflect.Value, text string) error {
	if unmarshaler, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		return unmarshaler.UnmarshalText([]byte(text))
	}
	switch FormOf(v.Type()) {
	case FormPath:
		if strings.HasPrefix(text, "~/") {
			return errors.New("~ is not expanded; write ${HOME} in its place")
		}
		v.Set(reflect.ValueOf(engine.Path{Given: text, Resolved: e.Resolve(text)}))
	case FormBool:
		b, known := booleans[strings.ToLower(text)]
		if !known {
			return errors.New("expected true or false")
		}
		v.SetBool(b)
	case FormDuration:
		duration, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil || duration < 0 {
			return errors.New("expected a duration with its unit, such as 500ms, 5s, 10m or 24h")
		}
		v.SetInt(int64(duration))
	case FormInteger:
		return setInteger(v, strings.ReplaceAll(text, "_", ""))
	case FormNumber:
		n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), v.Type().Bits())
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("expected a number, such as 100 or 0.5")
		}
		v.SetFloat(n)
	default:
		v.SetString(text)
	}
	return nil
}

func setInteger(v reflect.Value, digits string) (err error) {
	expected := "expected a whole number"
	if v.CanInt() {
		var n int64
		n, err = strconv.ParseInt(digits, 10, v.Type().Bits())
		v.SetInt(n)
	} else {
		var n uint64
		n, err = strconv.ParseUint(digits, 10, v.Type().Bits())
		v.SetUint(n)
		expected += " that is not negative"
	}
	switch {
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is out of range")
	case err != nil:
		return errors.New(expected)
	}
	return nil
}
