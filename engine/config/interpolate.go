package config

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"streamctl/internal/textfile"
)

// maxNesting bounds references inside defaults, each level of which is scanned again.
const maxNesting = 16

const referenceForms = "write ${VAR}, ${VAR:-default} or ${file:path}, or $${ for a literal ${"

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// fill is one reference and what it stood for.
type fill struct {
	// reference is fit for messages: it leaves out the default, which may be a secret.
	reference string
	value     string
}

// interpolation fills in the references of one value.
type interpolation struct {
	env    Environment
	fills  []fill
	faults []string
	// filled is the number of bytes taken from variables and files. Work stops once it passes maxSize.
	filled int
}

// fill replaces the references in text. What they stand for is not scanned again.
func (in *interpolation) fill(text string, nesting int) string {
	var out strings.Builder
	for in.filled <= maxSize {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			break
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			in.faults = append(in.faults, "a ${ is never closed; "+referenceForms)
			break
		}
		out.WriteString(in.resolve(after[:end], nesting))
		text = after[end+1:]
	}
	return out.String()
}

// closingBrace skips pairs of braces, so that a default may hold templates and references.
func closingBrace(text string) int {
	open := 1
	for i := range len(text) {
		switch text[i] {
		case '{':
			open++
		case '}':
			open--
			if open == 0 {
				return i
			}
		}
	}
	return -1
}

func (in *interpolation) resolve(body string, nesting int) string {
	if nesting >= maxNesting {
		return in.fail("references may be nested at most %d deep", maxNesting)
	}
	if path, isFile := strings.CutPrefix(body, "file:"); isFile && path != "" {
		return in.file(path, nesting)
	}
	name, fallback, hasFallback := strings.Cut(body, ":-")
	if !variableName.MatchString(name) {
		return in.fail("a reference is malformed; %s", referenceForms)
	}
	value, set := in.env.LookupEnv(name)
	in.filled += len(value)
	switch {
	case value == "" && hasFallback:
		value = in.fill(fallback, nesting+1)
	case !set:
		return in.fail("variable %s is not set; set it, or give a default as in ${%[1]s:-value}", name)
	}
	in.fills = append(in.fills, fill{"${" + name + "}", value})
	return value
}

func (in *interpolation) file(written string, nesting int) string {
	faults := len(in.faults)
	path := in.fill(written, nesting+1)
	if len(in.faults) > faults {
		return ""
	}
	reference := "${file:" + written + "}"
	data, err := in.env.ReadFile(in.env.Resolve(path))
	if in.filled += len(data); in.filled > maxSize {
		return ""
	}
	var text string
	if err == nil {
		text, err = textfile.UTF8.Decode(string(data))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return in.fail("cannot read %s: %v; relative paths start at the pipeline file's folder", reference, pathErr.Err)
	}
	if err != nil {
		return in.fail("cannot read %s: %v", reference, err)
	}
	value := strings.TrimRight(text, "\r\n")
	in.fills = append(in.fills, fill{reference, value})
	return value
}

func (in *interpolation) fail(format string, args ...any) string {
	in.faults = append(in.faults, fmt.Sprintf(format, args...))
	return ""
}

// redact takes what was filled into n out of a message that a config type wrote about it.
func (n *Node) redact(message string) string {
	for _, child := range n.Entries {
		message = child.Value.redact(message)
	}
	if len(n.fills) == 0 {
		return message
	}
	message = hide(message, n.Text, n.references())
	for _, f := range n.fills {
		message = hide(message, f.value, f.reference)
	}
	return message
}

func hide(message, value, replacement string) string {
	// A shorter text would match the message's own words, and is hidden only where it is quoted.
	const shortestBare = 4
	message = strings.ReplaceAll(message, strconv.Quote(value), replacement)
	if len(value) < shortestBare {
		return message
	}
	return strings.ReplaceAll(message, value, replacement)
}
