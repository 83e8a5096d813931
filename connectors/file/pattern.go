package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"streamctl/engine"
)

const stdinPath = "-"

// pattern is one entry of paths. The ids of its files start as the entry does,
// so they stay the same when the pipeline's folder moves.
type pattern struct {
	// id is the entry in its shortest form, with forward slashes.
	id string
	// glob is the end of id, from the first name with a wildcard. It is empty for a plain path.
	glob string
	// root is the folder in which glob applies. Its name may look like a wildcard without being one.
	root string
}

func newPattern(p engine.Path) pattern {
	id := path.Clean(filepath.ToSlash(p.Given))
	wildcard := strings.IndexAny(id, "*?[{")
	if wildcard < 0 {
		return pattern{id: id}
	}
	glob := id[strings.LastIndexByte(id[:wildcard], '/')+1:]
	root := filepath.Clean(strings.TrimSuffix(filepath.Clean(p.Resolved), filepath.FromSlash(glob)))
	return pattern{id: id, glob: glob, root: root}
}

func (p pattern) prefix() string { return strings.TrimSuffix(p.id, p.glob) }

func (p pattern) validate() error {
	if !doublestar.ValidatePattern(p.glob) {
		return fmt.Errorf("%s is not a valid pattern; close its brackets, or put a backslash before those that are part of a name", p.id)
	}
	return nil
}

// matches returns the sorted ids of the files that the glob matches now. With
// rotated, a file such as a.log.1 that does not match stands for a.log, if that does.
func (p pattern) matches(rotated bool) (ids []string, err error) {
	glob := p.glob
	if rotated && !strings.HasSuffix(glob, "*") {
		glob += "*"
	}
	names, err := doublestar.Glob(os.DirFS(p.root), glob, doublestar.WithFilesOnly(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
	if err != nil {
		return nil, fmt.Errorf("cannot look for %s in %s: %w", p.glob, p.root, err)
	}
	for _, name := range names {
		if glob != p.glob && !doublestar.MatchUnvalidated(p.glob, name) {
			original, suffixed := cutRotationSuffix(unpackedName(name))
			if name = original; !suffixed || !doublestar.MatchUnvalidated(p.glob, name) {
				continue
			}
		}
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("the name %q in %s is not UTF-8, so a checkpoint cannot hold it; rename the file", name, p.root)
		}
		ids = append(ids, p.prefix()+name)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// locate returns the path for an id that the glob matches, whether or not the file exists.
func (p pattern) locate(id string) (string, bool) {
	name, below := strings.CutPrefix(id, p.prefix())
	if p.glob == "" || !below || !fs.ValidPath(name) || !doublestar.MatchUnvalidated(p.glob, name) {
		return "", false
	}
	return filepath.Join(p.root, filepath.FromSlash(name)), true
}

func isFile(path string) bool { return requireFile(path) == nil }

// requireFile says why path is not a regular file.
func requireFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w; create it or correct paths (a relative path starts at the pipeline file's folder)", path, fs.ErrNotExist)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder; to read the files in it, add /* to its entry in paths", path)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; send it to standard input and put - in paths", path)
	default:
		return nil
	}
}
