package xml

import (
	"context"
	"fmt"
	"slices"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats"
)

type decoder struct {
	root, rootKey string
	arrays        []string
	builder       value.Builder
}

// NewDecoder returns a decoder for a valid Config.
func NewDecoder(c Config, part formats.Part) formats.Decoder {
	d := &decoder{arrays: c.Arrays}
	d.root, d.rootKey = c.root(part)
	return d
}

func (d *decoder) Decode(_ context.Context, _ *engine.Record, message string) (formats.Datum, error) {
	document, err := Parse(message)
	root := document.node
	switch {
	case err != nil:
		return formats.Datum{}, err
	case d.root == "":
		d.builder.BeginObject("")
	case d.root != root.name:
		return formats.Datum{}, fmt.Errorf("the root element is <%s>, but %s is %q", root.name, d.rootKey, d.root)
	}
	d.addElement(root)
	v := d.builder.Finish()
	// Arrays make a value deeper than its document.
	if err := v.Validate(); err != nil {
		return formats.Datum{}, err
	}
	return formats.Datum{Value: v}, nil
}

func (d *decoder) addElement(e *node) {
	if e.isNil() {
		d.builder.Add(e.name, value.Null())
		return
	}
	text, onlyText := e.onlyText()
	if onlyText && len(e.attributes) == 0 {
		d.builder.AddString(e.name, text)
		return
	}
	d.builder.BeginObject(e.name)
	for _, a := range e.attributes {
		d.builder.AddString(attributeMark+a.name, a.text)
	}
	if onlyText {
		d.builder.AddString(textField, text)
	} else {
		d.addChildren(e)
	}
	d.builder.End()
}

func (d *decoder) addChildren(e *node) {
	children := e.children
	if !e.hasData {
		children = slices.DeleteFunc(children, func(child *node) bool { return child.name == "" })
	}
	runs, grouped := runsByName(children)
	if !grouped {
		d.addContent(children)
		return
	}
	for _, run := range runs {
		if len(run) == 1 && !slices.Contains(d.arrays, run[0].name) {
			d.addElement(run[0])
			continue
		}
		d.builder.BeginArray(run[0].name)
		for _, child := range run {
			d.addElement(child)
		}
		d.builder.End()
	}
}

// addContent adds children whose order fields could not keep.
func (d *decoder) addContent(children []*node) {
	d.builder.BeginArray(contentField)
	for _, child := range children {
		if child.name == "" {
			d.builder.AddString("", string(child.text))
			continue
		}
		d.builder.BeginObject("")
		d.addElement(child)
		d.builder.End()
	}
	d.builder.End()
}

// runsByName groups neighbours with one name. It fails on text, and on a name that returns after another.
func runsByName(children []*node) (runs [][]*node, grouped bool) {
	seen := map[string]bool{}
	for len(children) > 0 {
		name, n := children[0].name, 1
		if name == "" || seen[name] {
			return nil, false
		}
		seen[name] = true
		for n < len(children) && children[n].name == name {
			n++
		}
		runs, children = append(runs, children[:n]), children[n:]
	}
	return runs, true
}

// onlyText returns the text of an element that has no child elements.
func (e *node) onlyText() (string, bool) {
	switch {
	case len(e.children) == 0:
		return "", true
	case len(e.children) == 1 && e.children[0].name == "":
		return string(e.children[0].text), true
	default:
		return "", false
	}
}

// isNil reports whether the element says that it is nil, and nothing else.
func (e *node) isNil() bool {
	found := false
	for _, a := range e.attributes {
		switch a {
		case attribute{"xsi:nil", "true"}, attribute{"xsi:nil", "1"}:
			found = true
		case attribute{"xmlns:xsi", instanceNamespace}:
		default:
			return false
		}
	}
	return found && len(e.children) == 0
}
