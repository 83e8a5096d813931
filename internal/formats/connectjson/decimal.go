package connectjson

import (
	"errors"
	"strconv"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats/bigdecimal"
	"streamctl/internal/jsonvalue"
)

func isDecimal(s *schema.Schema) bool { return s.Name == schema.Decimal && s.Type == schema.Bytes }

func isVariableScale(s *schema.Schema) bool {
	return s.Name == VariableScaleDecimal && len(s.Fields) == 2 && s.Field("scale") != nil && s.Field("value") != nil
}

func scaleOf(s *schema.Schema) (int, error) {
	scale, err := strconv.ParseInt(s.Parameter("scale"), 10, 32)
	if err != nil {
		return 0, errors.New(`a Decimal needs the parameter "scale", an integer in a string`)
	}
	return int(scale), nil
}

// decimalOf reads an exact number of any kind.
func decimalOf(v value.Value, s *schema.Schema) (bigdecimal.Number, error) {
	switch v.Kind() {
	case value.KindNumber:
		return bigdecimal.Parse(v.Text())
	case value.KindInt32, value.KindInt64:
		return bigdecimal.Parse(strconv.FormatInt(v.Int(), 10))
	case value.KindDecimal128:
		if text, finite := jsonvalue.DecimalText(v); finite {
			return bigdecimal.Parse(text)
		}
		return bigdecimal.Number{}, errors.New("a Decimal cannot hold NaN or an infinity")
	default:
		return bigdecimal.Number{}, mismatch(v, s)
	}
}

// decimalAt reads an exact number of any kind, and gives it a scale.
func decimalAt(scale int, v value.Value, s *schema.Schema) (bigdecimal.Number, error) {
	d, err := decimalOf(v, s)
	if err != nil {
		return d, err
	}
	return d.Rescale(scale)
}
