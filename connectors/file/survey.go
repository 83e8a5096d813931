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
)

// surveyAttempts is how often a survey is begun while files move under it. The last result stands, and the next survey amends it.
const surveyAttempts = 4

// A survey finds out which file is which. It lists the files, recognises those
// that the splits know, and decides about the others. Only then does it change anything.
type survey struct {
	*reader
	// live are the splits that paths covers. homes has the first of them for each real path.
	live  []*pathInput
	homes map[string]*pathInput

	byPath     map[string]*candidate
	byIdentity map[identity][]*candidate
	// families lists the candidates by the path that they may have been rotated from.
	families map[string][]*candidate
	// listings has the sorted entries of each folder that was listed.
	listings map[string][]fs.DirEntry
	// listed has the folders whose rotated files are candidates, and searched those all of whose files are.
	listed, searched map[string]bool

	// dormant has the splits that paths no longer covers, by their last name and by the identity of each file.
	dormant map[any][]*pathInput

	found    map[*trackedFile]*sighting
	arrivals []arrival
	// accounted has the files that were not found, and of which nothing is lost all the same.
	accounted map[*trackedFile]bool
	// unsure says that the result rests on a file not being there. shaken says that files have moved meanwhile.
	unsure, shaken bool
}

// candidate is a file that exists now.
type candidate struct {
	path  string
	stamp stamp
	// covered says that paths selects the file under this name.
	covered bool
	// original is the path that it may have been rotated from.
	original string
	form     nameForm
	// owner is the tracked file that it has been found to be.
	owner *trackedFile
}

func (r *reader) survey() error {
	r.stale, r.rounds = false, 0
	for attempt := 1; ; attempt++ {
		clear(r.folders)
		v := &survey{
			reader: r, homes: map[string]*pathInput{}, byPath: map[string]*candidate{}, byIdentity: map[identity][]*candidate{},
			families: map[string][]*candidate{}, listings: map[string][]fs.DirEntry{}, listed: map[string]bool{}, searched: map[string]bool{},
			found: map[*trackedFile]*sighting{}, accounted: map[*trackedFile]bool{},
		}
		for _, stage := range []func() error{v.list, v.recognise, v.admit, v.confirm} {
			if err := stage(); err != nil {
				return err
			}
		}
		if !v.shaken || attempt == surveyAttempts {
			return v.apply()
		}
	}
}

// list makes candidates of the files at the paths, of those with rotated names, and of those where a known file was last.
func (v *survey) list() error {
	for _, s := range v.splits {
		if s.dormant() {
			continue
		}
		s.Place = v.placeOf(s.path)
		if s.home = followLinks(s.Place); v.homes[s.home] == nil {
			v.homes[s.home] = s
		}
		v.live = append(v.live, s)
	}
	for _, s := range v.live {
		if err := v.listSplit(s); err != nil {
			return err
		}
	}
	return nil
}

func (v *survey) listSplit(s *pathInput) error {
	c, err := v.consider(s.home)
	if err != nil {
		return err
	}
	if c == nil {
		if err := requireFile(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, f := range s.Files {
		if _, err := v.consider(f.path); err != nil {
			return err
		}
	}
	folder := filepath.Dir(s.home)
	if v.listed[folder] || !v.config.Follow {
		return nil
	}
	v.listed[folder] = true
	if err := v.listRotated(folder); err != nil {
		return err
	}
	for _, entry := range v.listings[folder] {
		if !entry.IsDir() {
			continue
		}
		if err := v.listRotated(filepath.Join(folder, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// listRotated makes candidates of the files in a folder that have a rotated name of a split.
func (v *survey) listRotated(folder string) error {
	entries, err := v.entries(folder)
	for _, entry := range entries {
		file := filepath.Join(folder, entry.Name())
		if original, form := v.originalOf(file); form == unrelated || v.homes[original] == nil {
			continue
		}
		if _, err := v.consider(file); err != nil {
			return err
		}
	}
	return err
}

// entries lists a folder. One that may only be passed through counts as empty.
func (v *survey) entries(folder string) ([]fs.DirEntry, error) {
	entries, listed := v.listings[folder]
	if listed {
		return entries, nil
	}
	entries, err := listFolder(folder)
	v.listings[folder] = entries
	return entries, err
}

func listFolder(folder string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return entries, err
}

// originalOf returns the path that a file may have been rotated from. For one in a folder such as old/, that is in the folder above.
func (v *survey) originalOf(file string) (string, nameForm) {
	folder, name := filepath.Split(file)
	original, form := v.originalIn(folder, name)
	if v.config.Follow && v.homes[original] == nil {
		above, _ := filepath.Split(filepath.Clean(folder))
		if original, form := v.originalIn(above, name); form >= dated && v.homes[original] != nil {
			return original, form
		}
	}
	return original, form
}

// originalIn takes a folder that ends in a separator.
func (v *survey) originalIn(folder, name string) (string, nameForm) {
	original, form := originalName(name, func(name string) bool { return v.homes[folder+name] != nil })
	return folder + original, form
}

// nested reports whether c lies in a folder below that of its original.
func (c *candidate) nested() bool { return filepath.Dir(c.path) != filepath.Dir(c.original) }

// isForeign reports whether c was rotated from a namesake of its original, as nginx/error.log.1 is not from error.log.
// The journal of a sink stands for its file, which is absent from a rotation until the sink next looks.
func (v *survey) isForeign(c *candidate) bool {
	if !c.nested() {
		return false
	}
	name := filepath.Base(c.original)
	return slices.ContainsFunc([]string{name, journalPath(name)}, func(name string) bool {
		_, found := slices.BinarySearchFunc(v.listings[filepath.Dir(c.path)], name, compareName)
		return found
	})
}

func compareName(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) }

// consider returns the candidate at a path, or nil if there is no file. A file with several names is one candidate.
func (v *survey) consider(file string) (*candidate, error) {
	if c, known := v.byPath[file]; known {
		return c, nil
	}
	found, err := stampAt(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && v.homes[file] == nil {
		v.byPath[file] = nil
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, c := range v.byIdentity[found.identity] {
		if c.stamp.device == found.device {
			v.byPath[file] = c
			return c, nil
		}
	}
	c := &candidate{path: file, stamp: found, covered: v.homes[file] != nil}
	if c.original, c.form = v.originalOf(file); c.form != unrelated {
		v.families[c.original] = append(v.families[c.original], c)
		if s := v.homes[c.original]; s != nil && !c.covered && s.home == s.Place {
			// Its own split may be yet to be discovered.
			name := filepath.ToSlash(strings.TrimPrefix(file, filepath.Dir(s.home)))
			_, _, c.covered = v.config.locate(path.Join(path.Dir(s.id), name))
		}
	}
	v.byPath[file] = c
	if found.Inode != 0 { // Some network file systems have no inodes.
		v.byIdentity[found.identity] = append(v.byIdentity[found.identity], c)
	}
	return c, nil
}

// search makes candidates of all files beside a split's, and of those in the folders
// there whose names start like its own. It returns all whose names start so.
func (v *survey) search(s *pathInput) (alike []*candidate, err error) {
	folder := filepath.Dir(s.home)
	entries, err := v.entries(folder)
	if err != nil {
		return nil, err
	}
	folders := []string{folder}
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(folder, entry.Name()))
		} else if !v.searched[folder] && entry.Type().IsRegular() {
			if _, err := v.consider(filepath.Join(folder, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	v.searched[folder] = true
	prefix := stem(filepath.Base(s.home))
	for _, folder := range folders {
		if entries, err = v.entries(folder); err != nil {
			return nil, err
		}
		i, _ := slices.BinarySearchFunc(entries, prefix, compareName)
		for ; i < len(entries) && strings.HasPrefix(entries[i].Name(), prefix); i++ {
			c, err := v.consider(filepath.Join(folder, entries[i].Name()))
			if err != nil {
				return nil, err
			}
			if c != nil {
				alike = append(alike, c)
			}
		}
	}
	return alike, nil
}

// inspect opens a candidate for look. It reports false, and calls for another attempt, if the file has moved.
func (v *survey) inspect(c *candidate, look func(*content) error) (there bool, err error) {
	if err := v.stopped(); err != nil {
		return false, err
	}
	opened, err := openContent(c.path, c.stamp.identity)
	if err == nil {
		err = errors.Join(look(opened), opened.file.Close())
	}
	if errors.Is(err, errMoved) {
		v.shaken = true
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking at %s: %w", c.path, err)
	}
	return true, nil
}

// confirm looks again, where it matters that the listing is of one moment. A rotation is many steps, and may have begun after it.
func (v *survey) confirm() error {
	if !v.unsure {
		return nil
	}
	for folder, entries := range v.listings {
		now, err := listFolder(folder)
		if err != nil {
			return err
		}
		v.shaken = v.shaken || !slices.EqualFunc(entries, now, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() })
	}
	for file, c := range v.byPath {
		now, err := stampAt(file)
		v.shaken = v.shaken || (c == nil) != (err != nil) || c != nil && (now.identity != c.stamp.identity || now.Size < c.stamp.Size)
	}
	return nil
}
