package config

import (
	"fmt"
	"strings"
	"testing"
)

// Each case has one fault, and so must give one problem.
func TestProblems(t *testing.T) {
	for text, want := range map[string]string{
		"mode: Careful":                 `2:7: mode: unknown choice; did you mean "careful"?`,
		"mode: ${SECRET}":               `2:7: mode: unknown choice; use one of fast, careful (the value comes from ${SECRET})`,
		"count: 0":                      `2:8: count: must be at least 1`,
		"count: 1.5":                    `2:8: count: expected a whole number`,
		"count: 300":                    `2:8: count: the number is out of range`,
		"seed: -1":                      `2:7: seed: expected a whole number that is not negative`,
		"rate: NaN":                     `2:7: rate: expected a number`,
		"rate: -0.5":                    `2:7: rate: must be at least 0`,
		"follow: hunter2":               `2:9: follow: expected true or false`,
		"ops: [read, '${SECRET}']":      `2:13: ops.1: unknown operation ${SECRET}; use one of`,
		"ops: ${UNSET:-hunter2}":        `2:6: ops: unknown operation ${UNSET}; use one of`,
		"flush: {every: 5}":             `2:16: flush.every: expected a duration`,
		"flush: {bytes: 1}":             `2:16: flush.bytes: must be at least 1KB`,
		"flush: {evry: 1s}":             `2:9: flush: unknown key "evry"; did you mean "every"?`,
		"flush: 5s":                     `2:8: flush: expected "key: value" pairs`,
		"paths: -":                      `2:8: a value that starts with a sign`,
		"user:\u00a0me\nindex: a":       `2:6: this is a no-break space`,
		"```":                           `2:1: this is a Markdown code fence`,
		"paths: ~/x":                    `2:8: paths: ~ is not expanded`,
		"index: [a]":                    `2:8: index: expected a single value`,
		"tls: {key_file: k}":            `2:17: tls.key_file: a key needs its certificate`,
		"tls: {key_file: k, cert: c}":   `2:20: tls: unknown key "cert"; did you mean "cert_file"?`,
		"password: hunter2":             `2:11: password: set user too`,
		"usr: me\npassword: hunter2":    `2:1: unknown key "usr"; did you mean "user"?`,
		"user: a\nuser: b":              `3:1: duplicate key "user", first used on line 2`,
		"password: #hunter2":            `2:1: password: has no value`,
		"password: &hunter2":            `2:1: password: has no value`,
		"password: *hunter2":            `2:11: no anchor above has this alias's name`,
		"password: !hunter2":            `2:11: YAML tags are not supported`,
		"password: @hunter2":            `2:11: a value that starts with a sign`,
		"password: {hunter2}":           `2:12: expected "key: value"`,
		"password: a${hunter2!}":        `2:11: a reference is malformed`,
		"password: a${hunter2":          `2:11: a ${ is never closed`,
		"password:hunter2":              `2:1: expected "key: value", with a space after the colon`,
		"password:hunter2: x":           `2:1: unknown key "password…"; did you mean "password"?`,
		"labels: {password:hunter2}":    `2:10: expected "key: value", with a space after the colon`,
		"labels: {password: a,hunter2}": `2:22: expected "key: value"`,
		"labels:\n  a:hunter2\n  b: c":  `3:1: expected "key: value", with a space after the colon`,
		"user: ${UNSET}":                `2:7: variable UNSET is not set`,
		"user: ${file:absent}":          `2:7: cannot read ${file:absent}: file does not exist`,
		"user: ${file:${SECRET}}":       `2:7: cannot read ${file:${SECRET}}: file does not exist`,
		"user: ${file:binary}":          `2:7: cannot read ${file:binary}: the text is not valid UTF-8`,
		"index: {{table}}":              `2:8: a value that starts with a template needs quotes`,
		"index: {{db}}.{{table}}":       `2:14: a value that starts with a template needs quotes`,
		"labels: {a: x-{{table}}}":      `2:15: a value with a template inside`,
		"paths: [\n  a,\n  ${N}]":       `4:3: a variable inside [...] or {...} needs quotes`,
		"flush:\n\tevery: 1s":           `3:1: YAML allows no tabs`,
		"flush:\n  every: 1s\n\tx: 1":   `4:1: YAML allows no tabs`,
		"flush:\n  every: 1s\n x: 1":    `4:2: this does not line up`,
		"user: a\n  index: b":           `3:8: no key can start here`,
		"user: 'a\nindex: b":            `2:7: this quote is never closed`,
		"paths: [a\nindex: b":           `2:8: this bracket is never closed`,
		`paths: "C:\data"`:              `2:11: a backslash inside`,
		"user: é\x01":                   `2:8: YAML allows no control character`,
		"user: \xe9":                    `2:7: the text is not valid UTF-8`,
		"---\nuser: a":                  `2:1: a second YAML document starts here`,
		"<<: 5":                         `2:1: << merges mappings`,
		"paths: &a [*a]":                `2:12: this alias lies inside the value that it stands for`,
	} {
		_, problems := decodeSample("urls: u\n" + text)
		if len(problems) != 1 || !strings.HasPrefix(problems[0], want) || strings.Contains(problems[0], "hunter2") {
			t.Errorf("%q:\ngot  %q\nwant %q, and no secret", text, problems, want)
		}
	}
}

func TestRequiredKeysAndValidators(t *testing.T) {
	for text, want := range map[string]string{
		"":                        `1:1: the key "urls" is required`,
		"urls: []":                `1:7: urls: must not be empty`,
		"urls: ${EMPTY}":          `1:7: urls: must not be empty (the value comes from ${EMPTY})`,
		"url: u":                  `1:1: unknown key "url"; did you mean "urls"?`,
		"urls: ${FTP}":            `1:7: urls.0: ${FTP} is not HTTP`,
		"urls: [ftp, b]\nrate: x": "1:8: urls.0: ftp is not HTTP\n2:7: rate: expected a number, such as 100 or 0.5",
	} {
		if _, problems := decodeSample(text); strings.Join(problems, "\n") != want {
			t.Errorf("%q:\ngot  %q\nwant %q", text, problems, want)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(levels int, inner string) string {
		return strings.Repeat("[", levels) + inner + strings.Repeat("]", levels)
	}
	doubling := func(form string) string {
		text := "a0: &a0 {k: v}\n"
		for i := 1; i < 80; i++ {
			text += fmt.Sprintf("a%d: &a%[1]d "+form+"\n", i, i-1)
		}
		return text
	}
	for name, c := range map[string]struct{ text, want string }{
		"largest":             {"a: " + strings.Repeat("x", maxSize-4), ""},
		"large":               {"#" + strings.Repeat("x", maxSize), tooLarge},
		"aliases":             {doubling("[*a%[2]d, *a%[2]d]"), tooLarge},
		"merges":              {doubling("{<<: [*a%[2]d, *a%[2]d]}"), tooLarge},
		"variables":           {strings.Repeat("${BIG}", 100_000), tooLarge},
		"deepest":             {nested(maxDepth, "x"), ""},
		"deep":                {nested(maxDepth+1, ""), tooDeep},
		"deeper than YAML":    {nested(100_000, ""), tooDeep},
		"deep through a name": {"a: &a " + nested(200, "") + "\nb: " + nested(56, "*a"), tooDeep},
	} {
		var got []string
		for _, p := range Parse([]byte(c.text), testEnv).Problems() {
			got = append(got, p.Message)
		}
		if strings.Join(got, "\n") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
