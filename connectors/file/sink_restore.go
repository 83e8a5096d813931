package file

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"streamctl/engine"
)

// restore makes the file ready to go on from a checkpoint. stored is nil if that knows nothing of the file.
func (a *appender) restore(stored *sinkState, from engine.Restored) error {
	if err := a.checkWriters(stored == nil); err != nil && !from.AcceptGap {
		return err
	}
	if stored == nil {
		return nil
	}
	if !from.Drained {
		if err := a.takeBack(stored, from.AcceptGap); err != nil {
			return err
		}
	}
	if err := a.checkNotShortened(stored); err != nil && !from.AcceptGap {
		return err
	}
	switch same, err := stored.Content.matches(a.file); {
	case err != nil:
		return err
	case stored.Content == a.state.Content:
	case a.state.Content.Length == 0:
		a.log.Info("the file was moved aside or emptied while the job was stopped; starting it again")
	case same && stored.Content.Length > 0:
		a.log.Info("others have added to the file since the job stopped; appending to it as it is")
	case from.Drained:
		a.log.Warn("the file has changed since the job stopped; appending to it as it is")
	default:
		a.log.Warn("the file was edited or replaced since the last checkpoint; appending to it as it is, so records written after that checkpoint may appear twice")
	}
	return nil
}

// checkWriters refuses a file that holds this job's records already, or lines that another job has yet to take back.
func (a *appender) checkWriters(first bool) error {
	last := a.journal.last()
	if last == nil || !last.Opening.beginLike(&a.state.Opening) {
		return nil
	}
	for _, writer := range a.journal.Writers {
		switch kinship := a.task.Kinship(writer); {
		case kinship == engine.Own || writer.Feed.Sources == "":
		case kinship != engine.Stranger && first && a.task.Feed.Sources != "" && !a.task.GetsLetters:
			return engine.Taken(fmt.Errorf("it holds the output of %s, of which this job has no checkpoint", writer))
		case kinship == engine.Stranger && last.Pending && last.Lineage == writer.Lineage && last.Lineage != a.task.Lineage:
			return fmt.Errorf("%s did not stop cleanly, and must take back its last lines before others follow them; "+
				"start that job and stop it, give each job a path of its own, or run once with --accept-gap %s if it is gone for good", writer, a.task.Node)
		}
	}
	return nil
}

// checkNotShortened refuses an older copy of the file. An empty file, or one with other content, was rotated or put there on purpose.
func (a *appender) checkNotShortened(was *sinkState) error {
	if now := a.state.Content.Length; now < was.Content.Length && was.Opening.beginLike(&a.state.Opening) && !a.task.GetsLetters {
		return engine.Lost(fmt.Errorf("it has %d of the %d bytes that were written, so it was shortened or restored from an older copy", now, was.Content.Length))
	}
	return nil
}

// takeBack removes what was written after the checkpoint, also from a file that has been rotated since. It changes nothing if it refuses.
func (a *appender) takeBack(stored *sinkState, accept bool) error {
	cuts := map[string]int64{}
	for _, s := range slices.Backward(a.spansAfter(stored)) {
		file, size, err := a.find(s, stored)
		if err != nil {
			return err
		}
		if cut, planned := cuts[file]; planned {
			size = cut
		}
		switch {
		case size <= s.From:
		case size <= s.To:
			cuts[file] = s.From
		case accept:
			a.log.Warn("keeping the lines from after the last checkpoint, as asked; they will appear twice", "file", file)
		default:
			return fmt.Errorf("the job did not stop cleanly, and others have added to %s behind the lines that it must take back; "+
				"move the lines from byte %d on to another file, or run once with --accept-gap %s to keep all and have the job's last lines twice", file, s.To, a.task.Node)
		}
	}
	for file, length := range cuts {
		a.log.Info("removing what was written after the last checkpoint", "file", file, "kept_bytes", length)
		// By name, because Windows cannot shorten a file through a handle that appends.
		if err := os.Truncate(file, length); err != nil {
			return err
		}
	}
	for i := range a.journal.Spans {
		if s := &a.journal.Spans[i]; a.isAfter(s, stored) {
			s.To, s.Pending = startAfter(s, stored), false
		}
	}
	return a.measure()
}

func (a *appender) isAfter(s *span, stored *sinkState) bool {
	return s.Lineage == a.task.Lineage && s.Serial >= stored.Span
}

// startAfter returns where the part of s begins that the checkpoint does not cover.
func startAfter(s *span, stored *sinkState) int64 {
	if s.Serial == stored.Span {
		return stored.Content.Length
	}
	return s.From
}

// spansAfter returns what the job may have written after the checkpoint.
func (a *appender) spansAfter(stored *sinkState) (spans []span) {
	for i, s := range a.journal.Spans {
		if i == len(a.journal.Spans)-1 && !a.journal.isExact() {
			s.To = math.MaxInt64
		}
		if s.From = startAfter(&s, stored); a.isAfter(&s, stored) && s.From < s.To {
			spans = append(spans, s)
		}
	}
	if slices.ContainsFunc(a.journal.Spans, func(s span) bool { return s.Lineage == a.task.Lineage && s.Serial <= stored.Span }) {
		return spans
	}
	// The journal does not reach back to the checkpoint. All up to its first span in this file is taken for the job's.
	untold := span{Serial: stored.Span, Identity: stored.Identity, From: stored.Content.Length, To: math.MaxInt64}
	for _, s := range slices.Backward(a.journal.Spans) {
		if s.Serial > stored.Span && s.Opening.beginLike(&a.state.Opening) {
			untold.To = s.From
		}
	}
	if untold.From < untold.To {
		spans = slices.Insert(spans, 0, untold)
	}
	return spans
}

// find returns the file that holds a span, and its size. That is 0 if there is none.
func (a *appender) find(s span, stored *sinkState) (file string, size int64, err error) {
	home := realPath(a.path.Resolved)
	entries, err := listFolder(filepath.Dir(home))
	if err != nil {
		return "", 0, err
	}
	files := []string{home}
	for _, entry := range entries {
		if entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), stem(filepath.Base(home))) {
			files = append(files, filepath.Join(filepath.Dir(home), entry.Name()))
		}
	}
	for _, copies := range []bool{false, true} {
		for _, file := range files {
			now, err := stampAt(file)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return "", 0, err
			}
			// A copy counts at the path, as after a move of the folder, or if a rotation made it of the whole span.
			_, form := originalName(filepath.Base(file), func(name string) bool { return name == filepath.Base(home) })
			if now.identity != s.Identity && (!copies || file != home && (form == unrelated || now.Size != s.To)) {
				continue
			}
			if holds, err := s.isIn(file, now, stored); holds || err != nil {
				return file, now.Size, err
			}
		}
	}
	return "", 0, nil
}

func (s *span) isIn(path string, now stamp, stored *sinkState) (holds bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if s.Serial == stored.Span && stored.Content.Length > 0 {
		return stored.Content.matches(file)
	}
	if len(s.Opening.Prefixes) == 0 {
		return now.identity == s.Identity, nil
	}
	opening, err := openingOf(file)
	return s.Opening.beginLike(&opening), err
}
