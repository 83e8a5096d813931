package file

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// stem returns the last name of a split's id without its extension.
func stem(id string) string { return strings.TrimSuffix(path.Base(id), path.Ext(id)) }

// superseded reports whether the open file has left its path for good. While
// its successor is empty, the program that writes may still be using the old one.
func (f *fileInput) superseded() (bool, error) {
	current, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return err == nil && !os.SameFile(current, f.info) && current.Size() > 0, err
}

// openRotated looks for the file that was being read under the name that a
// rotation gave it or its copy, such as app.log.1 or app-2030-01-01.log.
func (f *fileInput) openRotated() (found bool, err error) {
	siblings, err := f.siblings()
	if err != nil {
		return false, err
	}
	for _, sibling := range siblings {
		// Every file starts with nothing, so an empty fingerprint proves nothing.
		if f.at.covered().Length == 0 && !os.SameFile(sibling, f.info) {
			continue
		}
		if found, err = f.tryOpen(filepath.Join(filepath.Dir(f.path), sibling.Name())); err != nil {
			return false, err
		}
		if found {
			f.log.Warn("the file was rotated; finishing the old one first. Files that came and went in between are not read", "old", sibling.Name())
			return true, nil
		}
	}
	return false, nil
}

// siblings lists, newest first, the files beside f whose names start like its own and that are not splits themselves.
func (f *fileInput) siblings() ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(filepath.Dir(f.path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var siblings []fs.FileInfo
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !strings.HasPrefix(entry.Name(), stem(f.id)) {
			continue
		}
		if _, _, covered := f.reader.config.locate(path.Join(path.Dir(f.id), entry.Name())); covered {
			continue
		}
		switch info, err := entry.Info(); {
		case err == nil:
			siblings = append(siblings, info)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	slices.SortStableFunc(siblings, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return siblings, nil
}
