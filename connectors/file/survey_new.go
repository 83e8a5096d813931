package file

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// arrival is a file that a split is to track from now on.
type arrival struct {
	split *pathInput
	file  *trackedFile
	// from is the split that had it, if any.
	from *pathInput
}

// admit decides about the candidates that are no tracked file.
func (v *survey) admit() error {
	for _, s := range v.live {
		if v.config.Follow && v.homes[s.home] == s {
			if err := v.admitRotated(s); err != nil {
				return err
			}
		}
	}
	for _, s := range v.live {
		if c := v.byPath[s.home]; c != nil && c.owner == nil {
			if err := v.admitCurrent(s, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// history is what the last rotation of a split says of its other rotated files.
type history struct {
	// last is the newest file that the split has read. It is nil if there is none.
	last *trackedFile
	// example is where the newest of the files that have left the path is now, or nil.
	example *candidate
	// rotated says that last is not at the path, and lost that it is nowhere else either since this survey.
	rotated, lost bool
}

func (v *survey) historyOf(s *pathInput) (h history) {
	h.last = s.latest()
	seen := v.found[h.last]
	h.rotated = seen == nil || seen.path != s.home
	h.lost = seen == nil && h.last != nil && !h.last.Gone
	for _, f := range s.Files {
		if seen := v.found[f]; seen != nil && f.Role == roleRead && seen.path != s.home {
			h.example = seen.candidate
		}
	}
	return h
}

// owes reports whether c, which has a rotated name and is no copy, was at the path while the job followed it.
func (h history) owes(s *pathInput, c *candidate) bool {
	switch {
	case !s.catalogued || c.original != s.home:
		return h.rotated && h.example != nil && compareAge(h.example, c) < 0
	case c.form == suffixed && !c.nested():
		return true
	case c.nested() && h.rotated && h.example != nil && h.example.owner == h.last:
		return filepath.Dir(c.path) == filepath.Dir(h.example.path)
	case h.example != nil && c.form == numbered:
		return h.isLikeExample(c) && (h.rotated || !h.last.begun())
	default:
		return h.rotated || c.form != numbered && !h.last.begun()
	}
}

func (h history) isLikeExample(c *candidate) bool {
	return filepath.Dir(c.path) == filepath.Dir(h.example.path) && nameShape(filepath.Base(c.path)) == nameShape(filepath.Base(h.example.path))
}

// unknownRotated returns, oldest first, the candidates that have a rotated name of s, or one like that of its last rotation.
func (v *survey) unknownRotated(s *pathInput, h history) []*candidate {
	unknown := slices.Clone(v.families[s.home])
	if h.rotated && h.example != nil && h.example.original != s.home && !h.example.covered {
		folder := filepath.Dir(h.example.path)
		for _, entry := range v.listings[folder] {
			if c := v.byPath[filepath.Join(folder, entry.Name())]; c != nil && c.original != s.home && h.isLikeExample(c) {
				unknown = append(unknown, c)
			}
		}
	}
	// An empty file may be about to become a copy.
	unknown = slices.DeleteFunc(unknown, func(c *candidate) bool { return c.owner != nil || c.stamp.Size == 0 || c.path == s.home })
	sortOldestFirst(unknown)
	return unknown
}

func (v *survey) admitRotated(s *pathInput) error {
	for _, c := range v.unknownRotated(s, v.historyOf(s)) {
		role, decided, err := v.judgeRotated(s, v.historyOf(s), c)
		if err == nil && decided {
			v.unsure = true
			err = v.arrive(s, c, role)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// judgeRotated says what is to become of c. It leaves undecided a file that is still being made, or that is another split's.
func (v *survey) judgeRotated(s *pathInput, h history, c *candidate) (_ role, decided bool, err error) {
	if stray, err := v.isStray(s, c); stray || err != nil {
		return roleLeftOut, !c.covered, err
	}
	if isUnreadable(c.path) {
		if h.lost && h.last.open == nil && s.catalogued && c.stamp.Modified >= h.last.Stamp.Modified {
			return "", false, fmt.Errorf("%s was rotated, and the rest of it may be in %s, whose compression cannot be read; unpack that file beside it, and rotate with gzip or zstd", s.path, c.path)
		}
		return roleLeftOut, !c.covered, nil
	}
	// A file that may not be opened is an error only if it is owed.
	if copying, err := v.isBeingCopied(s, c); copying || err != nil && !errors.Is(err, fs.ErrPermission) {
		return "", false, err
	}
	if h.lost && !v.accounted[h.last] {
		if found, err := v.isShortCopy(s, h.last, c); found || err != nil {
			v.accounted[h.last] = true
			return roleSpent, found, err
		}
	}
	if backup, err := v.isBackup(s, h, c); backup || err != nil {
		return roleSpent, backup, err
	}
	owed := c.covered || h.owes(s, c)
	if owed || s.catalogued {
		if moved, err := v.reclaim(s, h, c); moved || err != nil {
			return "", false, err
		}
	}
	if !owed {
		return roleLeftOut, c.original == s.home, nil
	}
	return roleRead, !c.covered, nil
}

// isStray reports whether c lies in a folder below for another reason than a rotation of s: it is another log's, or a backup of a rotated file.
func (v *survey) isStray(s *pathInput, c *candidate) (bool, error) {
	if c.original != s.home || !c.nested() {
		return false, nil
	}
	if v.isForeign(c) {
		return true, nil
	}
	for _, other := range v.families[s.home] {
		if other.nested() {
			continue
		}
		if same, err := v.isCopy(c, other); same || err != nil && !errors.Is(err, fs.ErrPermission) {
			return same, err
		}
	}
	return false, nil
}

// isBackup reports whether c is a copy that was made of the file which has just left the path, while that was still being written.
func (v *survey) isBackup(s *pathInput, h history, c *candidate) (bool, error) {
	seen := v.found[h.last]
	if seen == nil || !h.rotated || h.last.path != s.home || unpackedName(c.path) != c.path ||
		c.stamp.Modified >= seen.stamp.Modified || c.stamp.Born < h.last.Stamp.Born {
		return false, nil
	}
	return v.isCopy(c, seen.candidate)
}

// reclaim deals with a file at the path that starts like the one before it, so that it was taken for that.
// If c starts so too, and is no copy of it, then c is the earlier one.
func (v *survey) reclaim(s *pathInput, h history, c *candidate) (bool, error) {
	mistaken := v.found[h.last]
	if h.rotated || mistaken.path != s.home || !h.last.begun() || c.form == numbered || mistaken.stamp.untouchedSince(h.last.Stamp, false) {
		return false, nil
	}
	if err := v.choose(h.last, []*candidate{c}); err != nil || c.owner == nil {
		return false, err
	}
	mistaken.owner = nil
	return true, nil
}

// isBeingCopied reports whether c is a copy of a file that is still there: of the one that it may be rotated from, or of its compressed or unpacked twin.
func (v *survey) isBeingCopied(s *pathInput, c *candidate) (bool, error) {
	var originals []*candidate
	if unpacked := unpackedName(c.path); unpacked != c.path {
		originals = append(originals, v.byPath[unpacked])
	}
	for _, ext := range readExtensions {
		if twin := v.byPath[c.path+ext]; twin != nil && twin.owner != nil {
			originals = append(originals, twin)
		}
	}
	// Of two such files that are there when the job begins, neither is taken for a copy.
	if original := v.byPath[c.original]; v.config.Follow && original != nil && c.stamp.Born >= original.stamp.Born && (s.catalogued || c.form == suffixed) {
		originals = append(originals, original)
	}
	for _, original := range originals {
		if copied, err := v.isCopy(c, original); copied || err != nil {
			return copied, err
		}
	}
	return false, nil
}

// admitCurrent deals with an unknown file at a split's own path.
func (v *survey) admitCurrent(s *pathInput, c *candidate) error {
	if c.form != unrelated {
		if v.config.Follow && c.stamp.Size == 0 {
			return nil // It may be about to become a copy.
		}
		if copying, err := v.isBeingCopied(s, c); copying || err != nil {
			return err
		}
	}
	if last := s.latest(); !v.config.Follow && last != nil && v.found[last] == nil && last.begun() && last.path == s.home {
		return fmt.Errorf("%s: the file was edited, shortened or replaced after %d records had been read from it; put the old content back, give the new file another name, "+
			"or use streamctl checkpoint reset to read everything again. For a log that is rotated, set follow: true", s.path, last.emitted())
	}
	from, f, err := v.findRespelled(s, c)
	switch {
	case err != nil:
		return err
	case f == nil:
		return v.arrive(s, c, roleRead)
	}
	v.arrivals = append(v.arrivals, arrival{s, f, from})
	if err := v.config.adapt(s.id, &f.position); err != nil {
		return fmt.Errorf("%s, which was %s: %w", s.id, from.id, err)
	}
	return nil
}

// arrive has s track c, from its start.
func (v *survey) arrive(s *pathInput, c *candidate, role role) error {
	f := &trackedFile{position: startOf(v.config.formatOf(s.id), 0), Role: role}
	seen := &sighting{candidate: c, likeness: alike}
	if v.config.Follow {
		there, err := v.inspect(c, func(found *content) (err error) {
			seen.head, err = found.head()
			return err
		})
		if !there && (role == roleRead || !errors.Is(err, fs.ErrPermission)) {
			return err
		}
	}
	v.found[f], c.owner = seen, f
	v.arrivals = append(v.arrivals, arrival{split: s, file: f})
	return nil
}
