package hudi

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
)

// spellings gives a table's keys and folders their texts. A time or a decimal has many, and must
// have one in a table. It is learned from what the table holds, so that all that keeps its text.
type spellings struct {
	shape
	key, folder speller
	// oddKeys and oddFolders hold, by their usual text, those that are stored with another.
	oddKeys    map[string][]address
	oddFolders map[string]string
	// twinFolders holds the stored folders whose values go to another.
	twinFolders map[string]bool

	// The last folder that was worked out, since records often share one.
	lastParts  []table.Part
	lastFolder string
}

// speller spells the values of some fields. It lists only those that have several spellings.
type speller []spelledField

type spelledField struct {
	name   string
	place  int
	column *rows.Type
	// style is nil until the field has had a value.
	style *rows.Style
}

func newSpeller(schema *rows.Type, fields []string) (s speller) {
	for i, name := range fields {
		if column := schema.Column(name); column.HasSpellings() {
			s = append(s, spelledField{name: name, place: i, column: column})
		}
	}
	return s
}

func (s speller) sameColumns(other speller) bool {
	return slices.EqualFunc(s, other, func(a, b spelledField) bool { return a.place == b.place && a.column.SpelledAs(b.column) })
}

// learn gives each field that has no style the one that most of the samples have.
func (s speller) learn(samples ...[]table.Part) {
	for i, f := range s {
		if f.style != nil {
			continue
		}
		var texts []string
		for _, parts := range samples {
			if text := parts[f.place].Text; text != "" {
				texts = append(texts, text)
			}
		}
		if len(texts) > 0 {
			s[i].style = new(f.column.StyleOf(texts))
		}
	}
}

// respell puts parts in their fields' styles.
func (s speller) respell(parts []table.Part) {
	s.learn(parts)
	for _, f := range s {
		if text := &parts[f.place].Text; *text != "" {
			*text = f.column.Respell(*text, *f.style)
		}
	}
}

// checkUnits refuses a count that would have to be turned into a time by a guess.
func (s speller) checkUnits(parts []table.Part) error {
	for _, f := range s {
		if f.style != nil && !f.style.Count {
			if err := f.column.CheckUnit(parts[f.place].Text); err != nil {
				return fmt.Errorf("field %q: %w", f.name, err)
			}
		}
	}
	return nil
}

// keyOf returns the usual text of a key, and its bucket. It changes parts.
func (s *spellings) keyOf(parts []table.Part) (key string, bucket int, err error) {
	if err := s.key.checkUnits(parts); err != nil {
		return "", 0, err
	}
	s.key.respell(parts)
	key, err = s.definition.RecordKey(parts)
	if s.definition.Upserts() {
		bucket = s.definition.Bucket(parts)
	}
	return key, bucket, err
}

// folderOf returns the folder for the values of the partition fields. It changes parts.
func (s *spellings) folderOf(parts []table.Part) (_ string, err error) {
	if slices.Equal(parts, s.lastParts) {
		return s.lastFolder, nil
	}
	for i, f := range s.folder {
		if f.style == nil && parts[f.place].Text != "" {
			// Readers that pick folders by their names know a time only as text.
			s.folder[i].style = new(f.column.StyleOf([]string{parts[f.place].Text}))
			s.folder[i].style.Count = false
		}
	}
	if err := s.folder.checkUnits(parts); err != nil {
		return "", err
	}
	s.lastParts = append(s.lastParts[:0], parts...)
	if s.lastFolder, err = s.storedFolder(parts); err != nil {
		s.lastParts = nil
	}
	return s.lastFolder, err
}

func (s *spellings) storedFolder(parts []table.Part) (string, error) {
	s.folder.respell(parts)
	folder, err := s.definition.Partition(parts)
	if odd, found := s.oddFolders[folder]; found {
		return odd, err
	}
	return folder, err
}

// spellingsFor returns a table's spellings if it had a shape, which may lack a schema. It reads the table when that takes new ones.
func (w *writer) spellingsFor(ctx context.Context, t *target, as shape) (*spellings, error) {
	known := t.spellings
	if known != nil && known.shape == as {
		return known, nil
	}
	s := &spellings{shape: as, folder: newSpeller(as.schema, as.definition.PartitionBy)}
	if as.definition.Upserts() || t.keySample != nil {
		s.key = newSpeller(as.schema, as.definition.Key)
	}
	if known != nil && known.key.sameColumns(s.key) && known.folder.sameColumns(s.folder) {
		known.shape = as
		return known, nil
	}
	if len(s.folder) > 0 {
		folders := map[string]bool{}
		err := w.survey(ctx, t, func(stored *table.Table) error {
			return stored.EachPartition(ctx, func(folder string) { folders[folder] = true })
		}, eachRow(func(folder, _ string) { folders[folder] = true }))
		if err != nil {
			return nil, err
		}
		s.learnFolders(folders)
	}
	if t.keySample != nil {
		s.key.learn(t.keySample)
	} else if len(s.key) > 0 {
		learner := keyLearner{spellings: s}
		if err := w.survey(ctx, t, func(stored *table.Table) error { return stored.EachKey(ctx, learner.add) }, eachRow(learner.add)); err != nil {
			return nil, err
		}
		learner.settle()
	}
	if as == t.shape {
		t.spellings = s // The table is not read again, even if this record is rejected.
	}
	return s, nil
}

func eachRow(each func(folder, key string)) func(*entry) error {
	return func(e *entry) error {
		if e.kind == entryChange && len(e.data) > 0 {
			each(string(e.partition), string(e.key))
		}
		return nil
	}
}

func (s *spellings) learnFolders(stored map[string]bool) {
	var folders []string
	var samples [][]table.Part
	for _, folder := range slices.Sorted(maps.Keys(stored)) {
		if parts := s.definition.PartitionParts(folder); parts != nil {
			folders, samples = append(folders, folder), append(samples, parts)
		}
	}
	s.folder.learn(samples...)
	s.oddFolders, s.twinFolders = map[string]string{}, map[string]bool{}
	for i, parts := range samples {
		switch folder, err := s.storedFolder(parts); {
		case err != nil, folder == folders[i]:
		case stored[folder]:
			s.twinFolders[folders[i]] = true
		default:
			s.oddFolders[folder] = folders[i]
		}
	}
}

// keyLearner takes the styles of a table's keys from the first of them, and notes each key that is spelled otherwise.
type keyLearner struct {
	*spellings
	samples []address
	settled bool
}

func (l *keyLearner) add(folder, key string) {
	const enough = 1000
	if at := (address{key: key, partition: folder}); l.settled {
		l.note(at)
	} else if l.samples = append(l.samples, at); len(l.samples) == enough {
		l.settle()
	}
}

func (l *keyLearner) settle() {
	var samples [][]table.Part
	for _, at := range l.samples {
		if parts := l.definition.KeyParts(at.key); parts != nil {
			samples = append(samples, parts)
		}
	}
	l.key.learn(samples...)
	for _, at := range l.samples {
		l.note(at)
	}
	l.samples, l.settled = nil, true
}

func (l *keyLearner) note(stored address) {
	d := l.definition
	parts := d.KeyParts(stored.key)
	if parts == nil {
		return
	}
	stored.bucket = d.Bucket(parts)
	l.key.respell(parts)
	usual, err := d.RecordKey(parts)
	if d.RowsCanMove() {
		stored.partition = "" // The commit finds it.
	}
	if err != nil || usual == stored.key && !l.twinFolders[stored.partition] || slices.Contains(l.oddKeys[usual], stored) {
		return
	}
	if l.oddKeys == nil {
		l.oddKeys = map[string][]address{}
	}
	l.oddKeys[usual] = append(l.oddKeys[usual], stored)
}
