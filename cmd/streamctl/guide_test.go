package main

// These tests hold docs/guide to the product. The fence of a code block says how it is checked:
//
//	yaml file=NAME   a whole file, in any language; the first on a task page is its pipeline
//	yaml             keys that are added to that pipeline, which must then be valid
//	console          commands that run among the page's files, and all that they print to standard output
//	sh               commands that need servers; those of streamctl must exist and take their flags

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/yaml.v3"

	"streamctl/internal/doctest"
	"streamctl/internal/testkit"
	"streamctl/pipelines"
)

const (
	repository    = "../.."
	guideFolder   = repository + "/docs/guide"
	guideMaxWords = 10_000
)

// guideLoader has a value for each variable that the guide gives no default.
var guideLoader = pipelines.Loader{Variables: map[string]string{
	"MONGODB_URI": "mongodb://unused", "MONGODB_PASSWORD": "unused", "KAFKA_BROKER": "unused:9092", "KAFKA_PASSWORD": "unused",
	"ELASTICSEARCH_URL": "https://unused", "ELASTICSEARCH_API_KEY": "unused", "STATE_DIRECTORY": "state",
}}

func guidePages(t *testing.T) map[string]doctest.Page {
	entries, err := os.ReadDir(guideFolder)
	testkit.Must(t, err)
	pages := map[string]doctest.Page{}
	for _, entry := range entries {
		pages[entry.Name()] = doctest.Read(t, filepath.Join(guideFolder, entry.Name()))
	}
	return pages
}

// repositoryFiles returns the content of the files that match, by their names.
func repositoryFiles(t *testing.T, pattern string) map[string]string {
	names, err := doublestar.Glob(os.DirFS(repository), pattern, doublestar.WithNoFollow(), doublestar.WithNoHidden())
	testkit.Must(t, err)
	files := map[string]string{}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(repository, name))
		testkit.Must(t, err)
		files[name] = string(content)
	}
	return files
}

func TestGuideIsShortAndListsItsPages(t *testing.T) {
	pages, words := guidePages(t), 0
	for name, page := range pages {
		words += len(strings.Fields(page.Text))
		if name != "README.md" && !slices.Contains(pages["README.md"].Links, name) {
			t.Errorf("the guide's README.md does not list %s", name)
		}
	}
	if words > guideMaxWords {
		t.Errorf("the guide has %d words, want at most %d; move details to the reference", words, guideMaxWords)
	}
}

func TestGuideTasks(t *testing.T) {
	examples := repositoryFiles(t, "pipelines/*.yaml")
	serverTests := strings.Join(slices.Collect(maps.Values(repositoryFiles(t, "e2e/*_test.go"))), "")
	for name, page := range guidePages(t) {
		if slices.Contains([]string{"README.md", "errors.md", "glossary.md"}, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if len(page.Blocks) == 0 || page.Blocks[0].File == "" {
				t.Fatal("the page does not open with a whole pipeline")
			}
			opening, dir := page.Blocks[0], writeFiles(t, page)
			example, isExample := strings.CutPrefix(opening.File, "pipelines/")
			if isExample && opening.Text != examples[opening.File] {
				t.Errorf("the page's pipeline differs from %s", opening.File)
			}
			_, err := guideLoader.Load(filepath.Join(dir, opening.File))
			testkit.Must(t, err)

			isRun := strings.Contains(serverTests, strconv.Quote(name)) || isExample && strings.Contains(serverTests, example+`"`)
			for _, block := range page.Blocks {
				switch {
				case block.Language == "yaml" && block.File == "":
					wantValidWith(t, opening.Text, block.Text)
				case block.Language == "console":
					wantTranscript(t, dir, block.Text)
					isRun = true
				case block.Language == "sh":
					wantKnownCommands(t, dir, block.Text)
				}
			}
			if !isRun {
				t.Error("nothing runs the page's pipeline; give it a console block, or a case in e2e/guide_test.go")
			}
		})
	}
}

// writeFiles returns a new folder that holds the files which a page shows.
func writeFiles(t *testing.T, page doctest.Page) string {
	dir := t.TempDir()
	for _, block := range page.Blocks {
		if path := filepath.Join(dir, block.File); block.File != "" {
			testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			testkit.Must(t, os.WriteFile(path, []byte(block.Text), 0o600))
		}
	}
	return dir
}

func TestReadmeOpensWithAValidPipelineAndKnownCommands(t *testing.T) {
	blocks := doctest.Read(t, repository+"/README.md").Blocks
	wantValidWith(t, blocks[0].Text, "{}")
	for _, block := range blocks[1:] {
		wantKnownCommands(t, t.TempDir(), block.Text)
	}
}

func wantValidWith(t *testing.T, pipeline, addition string) {
	var keys, added map[string]any
	testkit.Must(t, yaml.Unmarshal([]byte(pipeline), &keys))
	testkit.Must(t, yaml.Unmarshal([]byte(addition), &added))
	addKeys(keys, added)
	merged, err := yaml.Marshal(keys)
	testkit.Must(t, err)
	if _, err := guideLoader.Parse(filepath.Join(t.TempDir(), "merged.yaml"), merged); err != nil {
		t.Errorf("%v\nin\n%s", err, merged)
	}
}

// addKeys merges as a reader would: a node that is shown with its type takes the place of the old one.
func addKeys(keys, added map[string]any) {
	for name, value := range added {
		old, hasOld := keys[name].(map[string]any)
		if more, ok := value.(map[string]any); hasOld && ok && more["type"] == nil {
			addKeys(old, more)
		} else {
			keys[name] = value
		}
	}
}

func wantTranscript(t *testing.T, dir, transcript string) {
	var got strings.Builder
	for line := range strings.Lines(transcript) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			got.WriteString(line + shell(t, dir, command))
		}
	}
	if got.String() != transcript {
		t.Errorf("the commands give\n%s\nbut the page shows\n%s", &got, transcript)
	}
}

var streamctlCommand = regexp.MustCompile(`(?m)^streamctl [^#>\n]*`)

func wantKnownCommands(t *testing.T, dir, script string) {
	for _, command := range streamctlCommand.FindAllString(script, -1) {
		shell(t, dir, command+" --help")
	}
}

// shell runs a command, which must succeed, and returns its standard output.
func shell(t *testing.T, dir, command string) string {
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return string(stdout)
}

// A quote has italics where the message has a value. Each piece in between must be part of a string in the product.
func TestGuideQuotesTheProductsMessages(t *testing.T) {
	var literals strings.Builder
	for name, source := range repositoryFiles(t, "{checkpoint,cmd,connectors,engine,formats,operators,pipelines}/**/*.go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		testkit.Must(t, err)
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, err := strconv.Unquote(literal.Value)
				testkit.Must(t, err)
				literals.WriteString(text + "\n")
			}
		}
	}
	quotes := guidePages(t)["errors.md"].Quotes
	if len(quotes) == 0 {
		t.Fatal("errors.md quotes no message")
	}
	for _, quote := range quotes {
		for _, piece := range quote {
			if !strings.Contains(literals.String(), strings.TrimSpace(piece)) {
				t.Errorf("errors.md quotes %q, but no message has %q", quote, piece)
			}
		}
	}
}
