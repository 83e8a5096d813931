package synxdb

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"streamctl/engine/value"
	"streamctl/internal/valuetest"
)

func TestFields(t *testing.T) {
	text, integer, json, bytes, clock := valueType{class: classText}, valueType{class: classInteger}, valueType{class: classJSON}, valueType{class: classBytes}, valueType{class: classTime}
	for _, c := range []struct {
		value value.Value
		valueType
		want, problem string
	}{
		// Greenplum 6 and PostgreSQL are known to read the first four alike.
		{value.String("a\tb\nc\rd\\e"), text, `a\tb\nc\rd\\e`, ""},
		{value.Binary("\x00\xff\\"), bytes, `\\x00ff5c`, ""},
		{valuetest.JSON(`["a,b","q\"q",null,"NULL","b\\s",""]`), valueType{classText, true}, `{"a,b","q\\"q",NULL,"NULL","b\\\\s",""}`, ""},
		{valuetest.JSON(`{"k":"a\nb\\c\"d"}`), json, `{"k":"a\\nb\\\\c\\"d"}`, ""},
		{value.Null(), json, `\N`, ""},
		{valuetest.JSON(`[[1],{"a":2}]`), valueType{classJSON, true}, `{"[1]","{\\"a\\":2}"}`, ""},
		{valuetest.JSON(`["AP8="]`), valueType{classBytes, true}, `{"\\\\x00ff"}`, ""},
		{valuetest.Extended(`{"$regularExpression":{"pattern":"\\d\"","options":"i"}}`), text, `/\\d"/i`, ""},
		{value.Number("1e3"), integer, "1000", ""},
		{value.Number("1.5"), integer, "1.5", ""},
		{value.Date(-719528), clock, "0001-01-01 BC", ""},
		{value.TimeOfDay(90 * time.Minute), clock, "01:30:00", ""},
		{value.Instant(time.Unix(1, 5000)), clock, "1970-01-01 00:00:01.000005+00", ""},
		{value.Int64(19000), clock, "", "unit"},
		{value.String("not base64"), bytes, "", "Base64"},
		{value.String("a\x00"), text, "", "NUL"},
		{valuetest.JSON(`["\u0000"]`), valueType{classText, true}, "", "NUL"},
		{value.String("\xff"), text, "", "UTF-8"},
	} {
		got, err := new(encoder).appendField(nil, c.value, c.valueType)
		if wantError(t, err, c.problem); err == nil && string(got) != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add("a\\.\n\\N\té")
	unescaper := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
	f.Fuzz(func(t *testing.T, text string) {
		field, err := appendEscaped(nil, text)
		if storable := utf8.ValidString(text) && !strings.Contains(text, "\x00"); storable != (err == nil) {
			t.Fatalf("%q gave %v", text, err)
		}
		if err == nil && (strings.ContainsAny(string(field), "\t\r\n") || unescaper.Replace(string(field)) != text) {
			t.Fatalf("%q became %q", text, field)
		}
	})
}
