package copybinary

import (
	"bytes"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

func TestStream(t *testing.T) {
	got, ok := Append(nil, []byte("-2\ta\\tb\n\\N\t\n"), []Type{TypeOf("21"), TypeOf("25")})
	want := header + "\x00\x02" + "\x00\x00\x00\x02\xff\xfe" + "\x00\x00\x00\x03a\tb" + "\x00\x02" + "\xff\xff\xff\xff" + "\x00\x00\x00\x00" + "\xff\xff"
	if !ok || string(got) != want {
		t.Errorf("got %q, %t", got, ok)
	}
}

func TestWhatTheServerMustJudgeIsDeclined(t *testing.T) {
	for oid, fields := range map[string][]string{
		"16":   {"yes", "T", ""},
		"21":   {"32768", "-32769", "", "-", "+1", " 1", "1.0", "0x1", "1_0"},
		"20":   {"9223372036854775808"},
		"701":  {"1e400", "NaN", "0x1p2", "1_0"},
		"1700": {"1e3", ".5", "5.", "1.2.3", "NaN", "--1", ""},
		"25":   {`\x41`, `a\`},
		"1082": {"2026-02-29", "2026-04-31", "0000-01-01", "2026-13-01", "2026-01-00", "04-05-2026", "2026-05-04 BC"},
		"1114": {"2026-05-04", "2026-05-04 24:00:00", "2026-05-04 23:59:60", "2026-05-04 09:30:12.", "2026-05-04 09:30:12.1234567", "2026-05-04 09:30:12.1+02", "2026-05-04 09:30:12.5 BC"},
		"1184": {"2026-05-04 09:30:12", "2026-05-04 09:30:12+02", "0001-05-04 09:30:12+00 BC"},
	} {
		for _, field := range fields {
			if got, ok := Append(nil, []byte(field+"\n"), []Type{TypeOf(oid)}); ok || got != nil {
				t.Errorf("type %s takes %q", oid, field)
			}
		}
	}
}

// FuzzFieldsMeanTheSame has pgx read both forms. The end-to-end tests ask a server.
func FuzzFieldsMeanTheSame(f *testing.F) {
	for _, field := range []string{"t", "-32768", "007", "123456.78901", "0.00001", "2024-02-29", "0001-01-01 00:00:00.5", "1999-12-31 23:59:59.999999+00"} {
		f.Add([]byte(field))
	}
	codecs := pgtype.NewMap()
	f.Fuzz(func(t *testing.T, field []byte) {
		for _, oid := range []uint32{16, 20, 21, 23, 701, 1700, 1082, 1114, 1184} {
			packed, ok := TypeOf(fmt.Sprint(oid))(nil, field)
			if !ok {
				continue
			}
			codec, _ := codecs.TypeForOID(oid)
			read := func(format int16, data []byte) string {
				v, err := codec.Codec.DecodeValue(codecs, oid, format, data)
				if err != nil {
					t.Fatalf("type %d, %q: %v", oid, field, err)
				}
				switch v := v.(type) {
				case pgtype.Numeric:
					text, err := v.MarshalJSON()
					n, _ := new(big.Rat).SetString(string(text))
					return fmt.Sprint(n, err)
				case time.Time:
					return v.UTC().String()
				}
				return fmt.Sprint(v)
			}
			// pgx reads only what PostgreSQL writes.
			written := bytes.ReplaceAll(bytes.ReplaceAll(field, []byte("T"), []byte(" ")), []byte("Z"), []byte("+00"))
			if got, want := read(pgtype.BinaryFormatCode, packed), read(pgtype.TextFormatCode, written); got != want {
				t.Errorf("type %d, %q: got %s, want %s", oid, field, got, want)
			}
		}
	})
}
