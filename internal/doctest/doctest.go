// Package doctest reads the manual's Markdown pages for the tests that hold them to the product.
package doctest

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"streamctl/internal/testkit"
)

// Page is one Markdown file, with its parts in the order in which they appear.
type Page struct {
	Text   string
	Blocks []Block
	// Links has the destinations of links and images.
	Links []string
	// Anchors has the fragment that GitHub gives each heading.
	Anchors []string
	// Quotes has the text of each block quote, in pieces that leave out its italics.
	Quotes [][]string
}

// Block is a fenced code block. One that opens with "```yaml file=shop.yaml" is a whole file of that name.
type Block struct{ Language, File, Text string }

// Read parses the page at path.
func Read(t testing.TB, path string) Page {
	t.Helper()
	source, err := os.ReadFile(path)
	testkit.Must(t, err)
	page, repeats := Page{Text: string(source)}, map[string]int{}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	for _, node := range descendants(document) {
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			block := Block{Language: string(node.Language(source)), Text: string(node.Lines().Value(source))}
			if node.Info != nil {
				_, block.File, _ = strings.Cut(string(node.Info.Value(source)), " file=")
			}
			page.Blocks = append(page.Blocks, block)
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Blockquote:
			page.Quotes = append(page.Quotes, uprightPieces(node.FirstChild(), source))
		case *ast.Heading:
			anchor := strings.Map(anchorRune, plainText(node, source))
			repeats[anchor]++
			if repeats[anchor] > 1 {
				anchor += "-" + strconv.Itoa(repeats[anchor]-1)
			}
			page.Anchors = append(page.Anchors, anchor)
		}
	}
	return page
}

func descendants(node ast.Node) (all []ast.Node) {
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all = append(append(all, child), descendants(child)...)
	}
	return all
}

func plainText(node ast.Node, source []byte) string {
	var plain strings.Builder
	for _, part := range descendants(node) {
		if part, ok := part.(*ast.Text); ok {
			plain.Write(part.Value(source))
		}
	}
	return plain.String()
}

func uprightPieces(paragraph ast.Node, source []byte) []string {
	pieces := []string{""}
	for child := paragraph.FirstChild(); child != nil; child = child.NextSibling() {
		if part, ok := child.(*ast.Text); ok {
			pieces[len(pieces)-1] += string(part.Value(source))
		} else {
			pieces = append(pieces, "")
		}
	}
	return pieces
}

func anchorRune(r rune) rune {
	switch {
	case r == ' ':
		return '-'
	case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
		return unicode.ToLower(r)
	default:
		return -1
	}
}
