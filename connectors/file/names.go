package file

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// readExtensions are those of the compressions that are read, and otherExtensions of those that are refused.
	readExtensions  = []string{".gz", ".gzip", ".zst", ".zstd", ".bz2"}
	otherExtensions = []string{".xz", ".lzma", ".lz4", ".lz", ".zip", ".z", ".7z"}

	// rotationMark is a count, a date or a time, with the character that parts it from the name.
	rotationMark = regexp.MustCompile(`^[-._]\d+(?:[-._T:]\d+)*Z?$`)
	digits       = regexp.MustCompile(`\d+`)
)

// dateDigits is the number of digits from which a mark is taken for a date, not for a count.
const dateDigits = 6

// unpackedName returns name without the extension of a compression.
func unpackedName(name string) string {
	if ext := path.Ext(name); slices.Contains(readExtensions, strings.ToLower(ext)) || isUnreadable(name) {
		return strings.TrimSuffix(name, ext)
	}
	return name
}

func isUnreadable(name string) bool {
	return slices.Contains(otherExtensions, strings.ToLower(path.Ext(name)))
}

func extension(name string) string { return strings.ToLower(path.Ext(unpackedName(name))) }

// stem returns the last name of a split's id without its extensions.
func stem(id string) string {
	name := unpackedName(path.Base(id))
	return strings.TrimSuffix(name, path.Ext(name))
}

// nameForm says how surely a name is one that a rotation gave.
type nameForm uint8

const (
	unrelated nameForm = iota
	// numbered, as app-1.log, may as well be the log of another process.
	numbered
	// dated, as app-2030-01-01.log or app.1.log, may be a file that somebody has put there.
	dated
	// suffixed, as app.log.1, app.log-20300101 or app.log.gz, is hardly ever anything else.
	suffixed
)

// markStarts returns the places from which the rest of name is a rotationMark, the last one first.
func markStarts(name string) (starts []int) {
	for i := len(name) - 1; i > 0 && strings.IndexByte("0123456789-._T:Z", name[i]) >= 0; i-- {
		if (name[i] == '-' || name[i] == '.' || name[i] == '_') && rotationMark.MatchString(name[i:]) {
			starts = append(starts, i)
		}
	}
	return starts
}

func isDate(mark string) bool { return len(mark)-len(digits.ReplaceAllString(mark, "")) >= dateDigits }

// cutRotationSuffix returns app.log for app.log.1 or app.log-20300101, and messages for messages.1.
func cutRotationSuffix(name string) (original string, found bool) {
	for _, start := range slices.Backward(markStarts(name)) {
		if name[start] == '.' || path.Ext(name[:start]) != "" {
			return name[:start], true
		}
	}
	return name, false
}

// originalName returns the name that a file had before it was rotated or compressed. Where name
// alone does not tell, it takes the longest that isRead accepts. The names have no folder.
func originalName(name string, isRead func(string) bool) (string, nameForm) {
	unpacked := unpackedName(name)
	original, hasSuffix := cutRotationSuffix(unpacked)
	for _, start := range markStarts(unpacked) {
		if hasSuffix && start >= len(original) && isRead(unpacked[:start]) {
			return unpacked[:start], suffixed
		}
	}
	if hasSuffix {
		return original, suffixed
	}
	ext := path.Ext(unpacked)
	rest := strings.TrimSuffix(unpacked, ext)
	for _, start := range markStarts(rest) {
		switch original := rest[:start] + ext; {
		case !isRead(original):
		case rest[start] == '.' || isDate(rest[start:]):
			return original, dated
		default:
			return original, numbered
		}
	}
	if unpacked != name {
		return unpacked, suffixed
	}
	return name, unrelated
}

// nameShape is the same for names that differ only in their numbers and their compression.
func nameShape(name string) string { return digits.ReplaceAllString(unpackedName(name), "0") }
