package file

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// sighting is a candidate that has been found to be a tracked file.
type sighting struct {
	*candidate
	likeness likeness
	packed   bool
	sums     checksums
	// head is the candidate's own, for a file that its position does not tell from others.
	head fingerprint
}

// recognise finds each tracked file among the candidates, by the surest signs first. Content alone is never
// enough, since two files may well hold the same: the file must also have vanished, and the names be related.
func (v *survey) recognise() error {
	known := v.knownBestFirst()
	for _, places := range []func(*pathInput, *trackedFile) ([]*candidate, error){
		v.atOwnPath, v.withSameIdentity, v.atLastPath, v.amongRotated, v.anywhereNear,
	} {
		for _, k := range known {
			if v.found[k.file] != nil {
				continue
			}
			candidates, err := places(k.split, k.file)
			if err == nil {
				err = v.choose(k.file, candidates)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

type knownFile struct {
	split *pathInput
	file  *trackedFile
}

// knownBestFirst returns the files of all splits. Of two that start alike, the one that is known better chooses first, and one that has vanished before last.
func (v *survey) knownBestFirst() (known []knownFile) {
	for _, s := range v.live {
		for _, f := range s.Files {
			known = append(known, knownFile{s, f})
		}
	}
	rank := func(f *trackedFile) int64 {
		if f.Gone {
			return -1
		}
		return f.proof().Length
	}
	slices.SortStableFunc(known, func(a, b knownFile) int { return cmp.Compare(rank(b.file), rank(a.file)) })
	return known
}

func (v *survey) choose(f *trackedFile, candidates []*candidate) error {
	for _, c := range candidates {
		if c == nil || c.owner != nil || f.Role == roleLeftOut && c.covered {
			continue
		}
		seen, err := v.check(f, c)
		if err != nil {
			return err
		}
		if seen.likeness == alike {
			v.found[f], c.owner = seen, f
			return nil
		}
	}
	return nil
}

// atOwnPath also serves a position that does not say which file it is in.
func (v *survey) atOwnPath(s *pathInput, f *trackedFile) ([]*candidate, error) {
	c := v.byPath[f.path]
	if c == nil || f.path != s.home || f.Stamp.identity != c.stamp.identity && f.Stamp.identity != (identity{}) {
		return nil, nil
	}
	return []*candidate{c}, nil
}

func (v *survey) withSameIdentity(_ *pathInput, f *trackedFile) ([]*candidate, error) {
	if f.Stamp.Born == 0 && f.proof().Length == 0 {
		// Nothing would tell it from a new file that has got its inode, so the name must.
		return slices.DeleteFunc(slices.Clone(v.byIdentity[f.Stamp.identity]), func(c *candidate) bool { return c.form == unrelated }), nil
	}
	return v.byIdentity[f.Stamp.identity], nil
}

// atLastPath finds a file that a copy, perhaps a longer one, has replaced, as when the whole folder was copied.
func (v *survey) atLastPath(s *pathInput, f *trackedFile) ([]*candidate, error) {
	c := v.byPath[f.path]
	if c == nil || f.deleted || v.config.Follow && f.proof().Length == 0 || f.path != c.path {
		return nil, nil
	}
	if f.Stamp.Inode != 0 && c.stamp.identity == f.Stamp.identity || f.Gone && f.path != s.home {
		return nil, nil
	}
	return []*candidate{c}, nil
}

// amongRotated finds a file that was copied and truncated, or compressed.
func (v *survey) amongRotated(s *pathInput, f *trackedFile) ([]*candidate, error) {
	v.unsure = v.unsure || !f.Gone
	if f.proof().Length == 0 && f.open != nil {
		// It was empty when it was last seen. What it has got since must not be read both from it and from its copy.
		head, err := f.open.head()
		if err != nil {
			return nil, err
		}
		f.Head = head
	}
	if f.proof().Length == 0 {
		return nil, nil
	}
	candidates := slices.Clone(v.families[s.home])
	if original, form := v.originalOf(s.home); form != unrelated {
		candidates = append(candidates, v.families[original]...)
	}
	candidates = slices.DeleteFunc(candidates, func(c *candidate) bool {
		twin := v.byPath[unpackedName(c.path)]
		return twin != nil && twin.owner != nil || f.Gone && c.form == numbered || f.Role == roleRead && v.isForeign(c)
	})
	sortOldestFirst(candidates)
	if unpacked := unpackedName(f.path); unpacked != f.path {
		candidates = append(candidates, v.byPath[unpacked])
	}
	return candidates, nil
}

// anywhereNear finds a file that has got a name which follows no known rule, or has gone to a folder such as old/.
func (v *survey) anywhereNear(s *pathInput, f *trackedFile) ([]*candidate, error) {
	if !v.config.Follow || f.Role != roleRead || f.Gone && f.verified {
		return nil, nil
	}
	alike, err := v.search(s)
	if err != nil {
		return nil, err
	}
	alike = slices.DeleteFunc(alike, func(c *candidate) bool { return c.covered || c.original == s.home || f.proof().Length == 0 })
	sortOldestFirst(alike)
	same, err := v.withSameIdentity(s, f)
	return slices.Concat(same, alike), err
}

// check says how like f the content of c is. It reads as little as the stamps allow.
func (v *survey) check(f *trackedFile, c *candidate) (*sighting, error) {
	seen := &sighting{candidate: c, sums: f.Sums, head: f.Head}
	untouched := !f.doubted && !f.Gone && c.stamp.untouchedSince(f.Stamp, c.path != f.path)
	if untouched && (f.verified || f.Role != roleRead) || !f.begun() && !v.config.Follow {
		seen.likeness = alike
		return seen, nil
	}
	grown := !f.doubted && f.verified && v.config.Follow && c.stamp.identity == f.Stamp.identity && c.stamp.Size > f.Stamp.Size
	_, err := v.inspect(c, func(found *content) (err error) {
		seen.packed = found.packed
		switch {
		case !f.begun():
			return seen.checkHead(f, found)
		case untouched && found.packed:
			seen.likeness = alike
		case (untouched || grown) && !found.packed:
			same, err := f.covered().matches(found)
			if same {
				seen.likeness = alike
			}
			return err
		default:
			seen.likeness, seen.sums, err = found.compare(&f.position, v.chunk)
		}
		return err
	})
	if errors.Is(err, fs.ErrPermission) && (f.Role != roleRead || c.stamp.identity != f.Stamp.identity && !c.covered) {
		return seen, nil
	}
	return seen, err
}

func (seen *sighting) checkHead(f *trackedFile, found *content) (err error) {
	if seen.head, err = found.head(); err != nil {
		return err
	}
	same := seen.head == f.Head
	// Nothing is read from a file that is left out, so a longer one must not pass for it.
	if !same && (f.Role != roleLeftOut || seen.stamp.identity == f.Stamp.identity) {
		same, err = f.Head.matches(readable{found})
	}
	if same {
		seen.likeness = alike
	}
	return err
}

// isShortCopy reports whether f was copied to c and truncated, and lines were read that were written between the two.
func (v *survey) isShortCopy(s *pathInput, f *trackedFile, c *candidate) (found bool, err error) {
	if !f.begun() || f.path != s.home {
		return false, nil
	}
	if seen, err := v.check(f, c); err != nil || seen.likeness != shorter {
		return false, err
	}
	_, err = v.inspect(c, func(copied *content) (err error) {
		found, err = f.Opening.matches(readable{copied})
		return err
	})
	return found, err
}

// isCopy reports whether c holds nothing but the start of original, as it does while a rotation copies or compresses that.
func (v *survey) isCopy(c, original *candidate) (same bool, err error) {
	if original == nil || original == c {
		return false, nil
	}
	there, err := v.inspect(original, func(whole *content) error {
		there, err := v.inspect(c, func(part *content) (err error) {
			same, err = startsWith(whole, part, c.stamp.Size)
			return err
		})
		if err != nil || !there || same || original.owner == nil {
			same = same || !there
			return err
		}
		// The original may have been truncated since it was recognised.
		if intact, err := original.owner.proof().matches(readable{whole}); err != nil || intact {
			return err
		}
		return errMoved
	})
	return same || !there, err
}

func startsWith(whole, part *content, size int64) (bool, error) {
	start, err := part.head()
	if err == nil && !whole.packed && !part.packed {
		start, err = measure(part, size)
	}
	if errors.Is(err, io.EOF) {
		return false, errMoved
	}
	if err != nil {
		return false, err
	}
	return start.matches(readable{whole})
}

// findRespelled returns the file of a split that paths no longer covers which c is, with that split.
func (v *survey) findRespelled(s *pathInput, c *candidate) (*pathInput, *trackedFile, error) {
	for _, old := range v.dormantLike(s, c) {
		for _, f := range old.Files {
			samePath := f.Name == "" && mayBeSamePath(old.id, s.id)
			if !f.begun() || v.found[f] != nil || f.Stamp.identity != c.stamp.identity && !samePath {
				continue
			}
			if err := v.choose(f, []*candidate{c}); err != nil || c.owner != nil {
				return old, f, err
			}
		}
	}
	return nil, nil, nil
}

// dormantLike returns the splits that paths no longer covers, and that have the name of s or the file c.
func (v *survey) dormantLike(s *pathInput, c *candidate) []*pathInput {
	if v.dormant == nil {
		v.dormant = map[any][]*pathInput{}
		for _, old := range v.splits {
			if !old.dormant() || old.id == stdinPath {
				continue
			}
			v.dormant[path.Base(old.id)] = append(v.dormant[path.Base(old.id)], old)
			for _, f := range old.Files {
				v.dormant[f.Stamp.identity] = append(v.dormant[f.Stamp.identity], old)
			}
		}
	}
	return slices.Concat(v.dormant[c.stamp.identity], v.dormant[path.Base(s.id)])
}

// mayBeSamePath reports whether one id is how the other could be spelled from some folder.
func mayBeSamePath(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	for strings.HasPrefix(b, "../") {
		b = b[len("../"):]
	}
	return (filepath.IsAbs(a) || strings.HasPrefix(a, "../")) && strings.HasSuffix(a, "/"+b)
}

func sortOldestFirst(candidates []*candidate) { slices.SortStableFunc(candidates, compareAge) }

// compareAge goes by when two rotated files were last written. It goes by their names
// if those times are the same, or may be the times at which the files were compressed.
func compareAge(a, b *candidate) int {
	byTime := cmp.Compare(a.stamp.Modified, b.stamp.Modified)
	nameA, nameB := unpackedName(a.path), unpackedName(b.path)
	if nameShape(nameA) != nameShape(nameB) || byTime != 0 && nameA == a.path && nameB == b.path {
		return byTime
	}
	byName := cmp.Or(cmp.Compare(len(nameA), len(nameB)), strings.Compare(nameA, nameB))
	switch {
	case byName == 0:
		return cmp.Compare(len(a.path), len(b.path)) // The compressed one may be incomplete.
	case isDate(filepath.Base(nameA)):
		return byName
	case a.form == suffixed:
		return -byName // Counts rise with age.
	default:
		return cmp.Or(byTime, byName)
	}
}
