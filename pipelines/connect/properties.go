package connect

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"streamctl/engine/config"
)

// blanks are what Java's Properties takes for white space.
const blanks = " \t\f"

var (
	lineEnd  = regexp.MustCompile("\r\n|\r|\n")
	inQuotes = regexp.MustCompile(`^(".*"|'.*')$`)
)

// parseProperties reads text as java.util.Properties does. The Go libraries for
// this format keep no line numbers.
func parseProperties(path, text string, r *report) *section {
	parsed := newSection(Place{path, config.Start})
	var logical strings.Builder
	var start Place
	lines := lineEnd.Split(text, -1)
	for i, line := range lines {
		content := strings.TrimLeft(line, blanks)
		if logical.Len() == 0 {
			if content == "" || content[0] == '#' || content[0] == '!' {
				continue
			}
			start = Place{path, config.Position{Line: i + 1, Column: len(line) - len(content) + 1}}
		}
		continues := (len(content)-len(strings.TrimRight(content, `\`)))%2 == 1
		if continues {
			content = content[:len(content)-1]
		}
		logical.WriteString(content)
		if continues && i < len(lines)-1 || logical.Len() == 0 {
			continue
		}
		escapedKey, escapedValue := splitProperty(logical.String())
		logical.Reset()
		key, keyErr := unescape(escapedKey)
		value, valueErr := unescape(escapedValue)
		if keyErr != nil || valueErr != nil {
			r.fail(setting{Place: start, key: key}, "%v", errBadEscape)
			continue
		}
		s := newSetting(start, key, value)
		if inQuotes.MatchString(s.value) {
			r.stray(s, "the quotes are part of the value, as in Connect; remove them if they are not meant to be")
		}
		parsed.add(s, r)
	}
	return parsed
}

// splitProperty ends the key at the first =, : or blank that is not escaped.
func splitProperty(line string) (key, value string) {
	end := 0
	for ; end < len(line) && !strings.ContainsRune("=:"+blanks, rune(line[end])); end++ {
		if line[end] == '\\' {
			end++
		}
	}
	key, value = line[:end], strings.TrimLeft(line[end:], blanks)
	if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
		value = strings.TrimLeft(value[1:], blanks)
	}
	return key, value
}

var (
	errBadEscape = errors.New(`\u needs four hexadecimal digits that give a character; write \\ for a backslash, as in a Windows path`)
	controls     = map[uint16]uint16{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f'}
)

// unescape works in UTF-16, where two \u escapes may make one character.
func unescape(text string) (string, error) {
	units := utf16.Encode([]rune(text))
	plain := make([]uint16, 0, len(units))
	for i := 0; i < len(units); i++ {
		unit := units[i]
		if unit == '\\' {
			i++
			if unit = units[i]; unit == 'u' {
				const digits = 4
				if i+digits >= len(units) {
					return "", errBadEscape
				}
				code, err := strconv.ParseUint(string(utf16.Decode(units[i+1:i+1+digits])), 16, 16)
				if err != nil {
					return "", errBadEscape
				}
				unit, i = uint16(code), i+digits
			} else if control, is := controls[unit]; is {
				unit = control
			}
		}
		plain = append(plain, unit)
	}
	runes := utf16.Decode(plain)
	if !slices.Equal(utf16.Encode(runes), plain) {
		return "", errBadEscape // Half a surrogate pair.
	}
	return string(runes), nil
}
