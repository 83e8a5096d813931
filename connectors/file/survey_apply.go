package file

import (
	"errors"
	"slices"
)

// mostGone is how many files that have vanished a split remembers, in case one comes back.
const mostGone = 4

// apply makes the splits what the survey has found.
func (v *survey) apply() (err error) {
	for _, s := range v.live {
		for _, f := range s.Files {
			if seen := v.found[f]; seen != nil {
				err = errors.Join(err, v.update(s, f, seen))
			} else {
				err = errors.Join(err, v.miss(s, f))
			}
		}
		v.forget(s)
	}
	for _, a := range v.arrivals {
		if a.from != nil {
			a.from.Files = slices.DeleteFunc(a.from.Files, func(f *trackedFile) bool { return f == a.file })
		}
		err = errors.Join(err, v.update(a.split, a.file, v.found[a.file]), v.enlist(a.split, a.file))
	}
	for _, s := range v.live {
		s.catalogued, s.seen, s.rotatedName = v.config.Follow, identity{}, false
		if c := v.byPath[s.home]; c != nil {
			s.seen, s.rotatedName = c.stamp.identity, c.form == suffixed && v.homes[c.original] != nil
		}
		s.retire()
	}
	return err
}

func (v *survey) update(s *pathInput, f *trackedFile, seen *sighting) (err error) {
	untouched := !f.Gone && !f.doubted && seen.stamp.untouchedSince(f.Stamp, seen.path != f.path)
	if seen.stamp.identity != f.Stamp.identity || !untouched && !f.begun() {
		err = v.release(f)
	}
	switch {
	case !untouched && !f.begun():
		f.position, f.Head, f.caughtUp = startOf(f.Format, f.Generation), seen.head, false
	case !untouched:
		f.Sums, f.caughtUp = seen.sums, false
		f.AtEnd = f.AtEnd && !seen.packed && seen.stamp.Size == f.covered().Length
	case !f.verified:
		// To read on would unpack all of the file again, for nothing.
		f.caughtUp = f.AtEnd && seen.packed && f.begun()
	}
	if f.path == s.home && seen.path != s.home && f.Role == roleRead {
		v.task.Log.Info("the file was rotated", "path", s.path, "to", seen.path)
	}
	f.path, f.Stamp, f.Gone, f.deleted, f.doubted, f.verified = seen.path, seen.stamp, false, false, false, true
	return err
}

// miss deals with a file that was not found. One that is open can still be read to its end.
func (v *survey) miss(s *pathInput, f *trackedFile) error {
	successor := v.byPath[f.path]
	if f.open != nil && (successor == nil || successor.stamp.identity != f.Stamp.identity) {
		if successor != nil && !f.Gone && !v.accounted[f] && f.Role == roleRead {
			v.task.Log.Info("the file was replaced by one with other content, which is read from its start", "path", f.path)
		}
		now, err := stampOf(f.open.file)
		f.caughtUp = f.caughtUp && now.untouchedSince(f.Stamp, true)
		f.Stamp, f.Gone, f.deleted = now, true, true
		return err
	}
	switch {
	case f.Gone || f.Role != roleRead || v.accounted[f]:
	case successor != nil && !f.begun() && (f.Head.Length == 0 || !v.config.Follow):
	case successor != nil && f.path == s.home && successor.owner != nil && successor.owner.path == "" && v.config.Follow:
		v.task.Log.Warn("the file was replaced, and the old one is not in its folder; reading the new one from its start, "+
			"without whatever the old one held after the records already read", "path", s.path, "records_read", f.emitted())
	case !f.AtEnd:
		v.task.Log.Warn("the file disappeared before it was read to its end; put it back to have the rest read", "path", f.path, "records_read", f.emitted())
	}
	f.deleted = f.deleted || v.config.Follow && f.verified && (f.AtEnd || successor != nil)
	f.Gone, f.verified = true, true
	return v.release(f)
}

// forget drops the vanished files of which nothing was read, and the oldest of the others.
func (v *survey) forget(s *pathInput) {
	remembered := 0
	for i, f := range slices.Backward(s.Files) {
		if !f.Gone || f.open != nil {
			continue
		}
		if f.Role == roleRead && f.proof().Length == 0 && f.Generation+1 == s.Generations {
			s.Generations-- // No record has had that number.
		}
		if f.begun() && remembered < mostGone {
			remembered++
		} else {
			s.Files = slices.Delete(s.Files, i, i+1)
		}
	}
}

// enlist gives a file its place in the order of reading, and its number.
func (v *survey) enlist(s *pathInput, f *trackedFile) error {
	if f.Role != roleRead {
		s.Files = slices.Insert(s.Files, 0, f)
		return nil
	}
	f.Generation = s.Generations
	s.Generations++
	if f.Generation > 0 && v.task.RequestCheckpoint != nil {
		v.task.RequestCheckpoint() // So that the file has the same number after a crash.
	}
	current := s.current()
	if current == nil {
		s.Files = append(s.Files, f)
		return nil
	}
	s.Files = slices.Insert(s.Files, slices.Index(s.Files, current), f)
	if current.begun() {
		return nil
	}
	f.Generation, current.Generation = current.Generation, f.Generation
	current.position = startOf(current.Format, current.Generation)
	return v.release(current)
}
