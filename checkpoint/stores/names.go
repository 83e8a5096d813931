package stores

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	manifestPrefix = "checkpoint-"
	blobPrefix     = "blob-"
	ownerPrefix    = "owner-"
)

// Ref names a manifest file.
type Ref struct {
	ID uint64 `json:"id"`
	// Owner is who wrote it, or zero where the name does not say.
	Owner int64 `json:"owner"`
}

func (r Ref) name() string {
	name := fmt.Sprintf("%s%012d", manifestPrefix, r.ID)
	if r.Owner == 0 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, r.Owner)
}

func parseRef(name string) (r Ref, ok bool) {
	id, owner, _ := strings.Cut(strings.TrimPrefix(name, manifestPrefix), "-")
	var idErr, ownerErr error
	r.ID, idErr = strconv.ParseUint(id, 10, 64)
	r.Owner, ownerErr = strconv.ParseInt(cmp.Or(owner, "0"), 10, 64)
	return r, idErr == nil && ownerErr == nil && r.name() == name
}

// manifestsAmong returns the names that are manifests', oldest first.
func manifestsAmong(names []string) []Ref {
	var refs []Ref
	for _, name := range names {
		if ref, ok := parseRef(name); ok {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b Ref) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Owner, b.Owner)) })
	return refs
}

// blobName carries the owner token, so that no name is ever used twice.
func blobName(owner, n int64) string { return fmt.Sprintf("%s%d-%d", blobPrefix, owner, n) }

func numbered(prefix string, owner int64) string { return fmt.Sprintf("%s%012d", prefix, owner) }

// ownerIn returns the number that follows prefix in name, up to the end or a hyphen.
func ownerIn(name, prefix string) (owner int64, ok bool) {
	rest, ok := strings.CutPrefix(name, prefix)
	digits, _, _ := strings.Cut(rest, "-")
	owner, err := strconv.ParseInt(digits, 10, 64)
	return owner, ok && err == nil
}

// highest returns the name with the highest owner after prefix, and that owner. Without one it is zero.
func highest(names []string, prefix string) (found string, owner int64) {
	for _, name := range names {
		if n, ok := ownerIn(name, prefix); ok && n > owner {
			found, owner = name, n
		}
	}
	return found, owner
}

// highestWriter returns the last owner that the files of a task show. It keeps the token growing,
// and so the names of blobs new, in files that were copied without the record of their owner.
func highestWriter(names []string) int64 {
	_, ofFolder := highest(names, ownerPrefix)
	_, last := highest(names, blobPrefix)
	for _, ref := range manifestsAmong(names) {
		last = max(last, ref.Owner)
	}
	return max(last, ofFolder)
}
