package streamctl

import (
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"streamctl/internal/doctest"
	"streamctl/internal/testkit"
)

// referenceParts lie beside the code, and "make docs" copies them into docs/reference. Their links are written
// for that place, and are checked there.
var referenceParts = []string{"doc.md", "sink.md", "source.md"}

func TestRelativeLinksLeadSomewhere(t *testing.T) {
	names, err := doublestar.Glob(os.DirFS("."), "**/*.md", doublestar.WithNoFollow(), doublestar.WithNoHidden())
	testkit.Must(t, err)
	pages := map[string]doctest.Page{}
	for _, name := range names {
		if !strings.Contains(name, "node_modules/") && !strings.HasPrefix(name, "dist/") && !slices.Contains(referenceParts, path.Base(name)) {
			pages[name] = doctest.Read(t, name)
		}
	}
	if len(pages["README.md"].Links) == 0 {
		t.Fatal("found no link in the README")
	}
	for name, page := range pages {
		for _, link := range page.Links {
			address, err := url.Parse(link)
			testkit.Must(t, err)
			if address.IsAbs() {
				continue
			}
			file := name
			if address.Path != "" {
				file = path.Join(path.Dir(name), address.Path)
			}
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s: %v", name, link, err)
			} else if address.Fragment != "" && !slices.Contains(pages[file].Anchors, address.Fragment) {
				t.Errorf("%s links to %s, but %s has no such heading", name, link, file)
			}
		}
	}
}
