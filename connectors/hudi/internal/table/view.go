package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/internal/objects"
)

const partitionMarker = ".hoodie_partition_metadata"

var (
	baseName = regexp.MustCompile(`^([^._][^_]*)_[\d-]+_(\d+)\.parquet$`)
	logName  = regexp.MustCompile(`^\.([^_]+)_(\d+)\.log\.(\d{1,9})(?:_[\d-]+)?$`)
)

// file is a base file or a log file.
type file struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// parse returns the file's group, its slice's instant, and for a log its version. The group is empty for any other file.
func (f file) parse() (fileID, instant string, version int) {
	if parts := baseName.FindStringSubmatch(f.Name); parts != nil {
		return parts[1], parts[2], 0
	}
	if parts := logName.FindStringSubmatch(f.Name); parts != nil {
		if version, err := strconv.Atoi(parts[3]); err == nil {
			return parts[1], parts[2], version
		}
	}
	return "", "", 0
}

func isLog(name string) bool { return strings.HasPrefix(name, ".") }

// slice is one version of a file group: a base file, which it may lack, and the logs on top of it.
type slice struct {
	Instant string `json:"instant"`
	Base    file   `json:"base,omitzero"`
	Logs    []file `json:"logs,omitempty"`
}

func (s *slice) files() []file {
	if s.Base.Name == "" {
		return s.Logs
	}
	return append([]file{s.Base}, s.Logs...)
}

func (s *slice) size() (bytes int64) {
	for _, f := range s.files() {
		bytes += f.Size
	}
	return bytes
}

type group struct {
	partition, id string
	// slices has the newest last.
	slices []*slice
	// replaced is the instant at which another writer has put other groups in its place.
	replaced string
}

func (g *group) latest() *slice { return g.slices[len(g.slices)-1] }

// bucket returns the number that the id starts with, or -1.
func (g *group) bucket() int {
	const digits = 8
	n, err := strconv.Atoi(g.id[:min(digits, len(g.id))])
	if err != nil {
		return -1
	}
	return n
}

// nextOutput names a new base file of the group, or the next log of its latest slice.
// The write token holds the claim's number, so no two claims ever use one name.
func (g *group) nextOutput(c *claim, log bool) output {
	o := output{Partition: g.partition, FileID: g.id, Name: fmt.Sprintf("%s_0-0-%d_%s.parquet", g.id, c.Number, c.Instant)}
	if len(g.slices) == 0 {
		return o
	}
	o.Previous = new(*g.latest())
	if log {
		version := 0
		if logs := o.Previous.Logs; len(logs) > 0 {
			_, _, version = logs[len(logs)-1].parse()
		}
		o.Name = fmt.Sprintf(".%s_%s.log.%d_0-0-%d", g.id, o.Previous.Instant, version+1, c.Number)
	}
	return o
}

// view is the table's data files.
type view struct {
	// partitions holds the groups of each, by id.
	partitions map[string]map[string]*group
	// strays holds, by instant, the paths of files that were never committed.
	strays map[string][]string
}

func (v *view) add(partition string, f file) {
	id, instant, _ := f.parse()
	if v.partitions[partition] == nil {
		v.partitions[partition] = map[string]*group{}
	}
	g := v.partitions[partition][id]
	if g == nil {
		g = &group{partition: partition, id: id}
		v.partitions[partition][id] = g
	}
	i, found := slices.BinarySearchFunc(g.slices, instant, func(s *slice, instant string) int { return strings.Compare(s.Instant, instant) })
	if !found {
		g.slices = slices.Insert(g.slices, i, &slice{Instant: instant})
	}
	s := g.slices[i]
	if !isLog(f.Name) {
		s.Base = f
		return
	}
	s.Logs = append(slices.Clone(s.Logs), f)
	slices.SortFunc(s.Logs, func(a, b file) int {
		_, _, first := a.parse()
		_, _, second := b.parse()
		return cmp.Or(first-second, strings.Compare(a.Name, b.Name))
	})
}

// live returns the groups of a partition that readers see, in order of id.
func (v *view) live(partition string) []*group {
	groups := slices.DeleteFunc(slices.Collect(maps.Values(v.partitions[partition])), func(g *group) bool { return g.replaced != "" })
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.id, b.id) })
	return groups
}

// all yields every group, replaced or not, in no order.
func (v *view) all(yield func(*group) bool) {
	for _, groups := range v.partitions {
		for _, g := range groups {
			if !yield(g) {
				return
			}
		}
	}
}

// listFiles returns the data files in a folder, by partition.
func listFiles(ctx context.Context, store objects.Store, folder string, descend bool) (map[string][]file, error) {
	entries, err := store.List(ctx, folder)
	if err != nil {
		return nil, err
	}
	found := map[string][]file{}
	for _, entry := range entries {
		f := file{entry.Name, entry.Size}
		switch id, _, _ := f.parse(); {
		case !entry.Folder && id != "":
			found[folder] = append(found[folder], f)
		case entry.Folder && descend && entry.Name != timelineFolder:
			inner, err := listFiles(ctx, store, path.Join(folder, entry.Name), true)
			if err != nil {
				return nil, err
			}
			maps.Copy(found, inner)
		}
	}
	return found, nil
}

// readView shows the table as it was before a claim that is to be resumed.
func (t *Table) readView(ctx context.Context) (*view, error) {
	found, err := listFiles(ctx, t.store, "", len(t.properties.PartitionBy) > 0)
	if err != nil {
		return nil, err
	}
	planned := map[string]bool{}
	if t.resumable() {
		for _, o := range t.claim.Outputs {
			planned[o.Name] = true
		}
	}
	v := &view{partitions: map[string]map[string]*group{}, strays: map[string][]string{}}
	for partition, files := range found {
		for _, f := range files {
			_, instant, _ := f.parse()
			switch in := t.timeline.find(instant); {
			case planned[f.Name]:
			case t.timeline.committed(instant), isLog(f.Name) && in != nil && in.action == actionCompaction:
				v.add(partition, f)
			default:
				v.strays[instant] = append(v.strays[instant], path.Join(partition, f.Name))
			}
		}
	}
	return v, t.markReplaced(ctx, v)
}

func (t *Table) markReplaced(ctx context.Context, v *view) error {
	for _, in := range t.timeline.where(func(in *instant) bool { return in.completed && in.action == actionReplace }) {
		commit, err := t.readCommit(ctx, in)
		if err != nil {
			return err
		}
		for partition, ids := range commit.Replaced {
			for _, id := range ids {
				if g := v.partitions[partition][id]; g != nil {
					g.replaced = in.time
				}
			}
		}
	}
	return nil
}

// markPartition comes before a partition's first file: Java's readers see no folder without its marker.
func (t *Table) markPartition(ctx context.Context, partition string) error {
	if len(t.files.partitions[partition]) > 0 {
		return nil
	}
	depth := 0
	if partition != "" {
		depth = 1 + strings.Count(partition, "/")
	}
	if t.properties.parquetMarkers {
		marker, err := rows.EmptyParquet([][2]string{{"commitTime", t.claim.Instant}, {"partitionDepth", strconv.Itoa(depth)}})
		if err != nil {
			return err
		}
		return t.put(ctx, path.Join(partition, partitionMarker+".parquet"), marker)
	}
	return t.put(ctx, path.Join(partition, partitionMarker), fmt.Appendf(nil, "#partition metadata\ncommitTime=%s\npartitionDepth=%d\n", t.claim.Instant, depth))
}
