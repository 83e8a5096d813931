// Package terminal keeps text that came from records and servers from acting on a terminal.
//
// A control code is shown as \u001b, which is also how JSON spells it, so JSON keeps its meaning.
// A byte that is no UTF-8 is shown as \x9b.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text returns text as one line that holds no control code.
func Text(text string) string { return escape(text, "") }

// Lines is Text for output that has a layout of its own. It keeps line feeds and tabs.
func Lines(text string) string { return escape(text, "\n\t") }

// acts includes the codes that reorder a line, with which a name can pose as another.
func acts(r rune) bool {
	return unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069'
}

var shortForms = map[rune]string{'\n': `\n`, '\r': `\r`, '\t': `\t`}

func escape(text, kept string) string {
	var out strings.Builder
	copied := 0
	for at, r := range text {
		shown, size := "", utf8.RuneLen(r)
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)):
			shown, size = fmt.Sprintf(`\x%02x`, text[at]), 1
		case !acts(r) || strings.ContainsRune(kept, r):
			continue
		case shortForms[r] != "":
			shown = shortForms[r]
		default:
			shown = fmt.Sprintf(`\u%04x`, r)
		}
		out.WriteString(text[copied:at])
		out.WriteString(shown)
		copied = at + size
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// Error is Text for an error. It keeps the line breaks of errors.Join, and no others.
func Error(err error) string {
	text := err.Error()
	if !strings.Contains(text, "\n") {
		return Text(text)
	}
	var out strings.Builder
	for i, cause := range causes(err) {
		before, after, quoted := strings.Cut(text, cause.Error())
		if !quoted {
			continue
		}
		if i == 0 || before != "\n" {
			before = Text(before)
		}
		out.WriteString(before + Error(cause))
		text = after
	}
	return out.String() + Text(text)
}

func causes(err error) []error {
	switch err := err.(type) { //nolint:errorlint // It walks the tree one level at a time.
	case interface{ Unwrap() []error }:
		return err.Unwrap()
	case interface{ Unwrap() error }:
		if cause := err.Unwrap(); cause != nil {
			return []error{cause}
		}
	}
	return nil
}

// Writer applies Lines to what it passes on. A call of Write must hold whole characters.
type Writer struct{ To io.Writer }

func (w Writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.To, Lines(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Guard returns a Writer if f is a terminal. Otherwise it returns f, since data must reach files and pipes as it is.
func Guard(f *os.File) io.Writer {
	raw, err := f.SyscallConn() // Fd would make a pipe blocking.
	isTerminal := false
	if err == nil {
		err = raw.Control(func(fd uintptr) { isTerminal = term.IsTerminal(int(fd)) })
	}
	if err != nil || !isTerminal {
		return f
	}
	return Writer{f}
}
