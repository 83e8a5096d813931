package table

import (
	"bytes"
	"embed"
	"errors"
	"path"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// schemas describe the timeline's Avro files. They leave out the fields that Hudi has defaults for.
//
//go:embed avsc
var schemas embed.FS

const (
	// In version 2, a compaction plan has bare file names, and a clean plan whole paths.
	planVersion     = 2
	rollbackVersion = 1
	cleanPolicy     = "KEEP_LATEST_COMMITS"
)

// encodeContainer returns an Avro container file with one record.
func encodeContainer[T any](name string, record T) ([]byte, error) {
	text, err := schemas.ReadFile("avsc/" + name + ".avsc")
	if err != nil {
		return nil, err
	}
	schema, err := avro.Parse(string(text))
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	w, err := ocf.NewWriter(&file, schema)
	if err != nil {
		return nil, err
	}
	err = errors.Join(w.Encode(&record), w.Close())
	return file.Bytes(), err
}

type compactionPlan struct {
	Operations []compactionOperation `avro:"operations"`
	Version    int32                 `avro:"version"`
}

type compactionOperation struct {
	BaseInstant string             `avro:"baseInstantTime"`
	Logs        []string           `avro:"deltaFilePaths"`
	Base        *string            `avro:"dataFilePath"`
	FileID      string             `avro:"fileId"`
	Partition   string             `avro:"partitionPath"`
	Metrics     map[string]float64 `avro:"metrics"`
}

func encodeCompactionPlan(outputs []output) ([]byte, error) {
	plan := compactionPlan{Version: planVersion}
	for _, o := range outputs {
		if o.Previous == nil {
			continue
		}
		op := compactionOperation{BaseInstant: o.Previous.Instant, FileID: o.FileID, Partition: o.Partition, Metrics: map[string]float64{
			"TOTAL_LOG_FILES": float64(len(o.Previous.Logs)), "TOTAL_LOG_FILES_SIZE": float64(o.Previous.size() - o.Previous.Base.Size),
		}}
		if o.Previous.Base.Name != "" {
			op.Base = &o.Previous.Base.Name
		}
		for _, log := range o.Previous.Logs {
			op.Logs = append(op.Logs, log.Name)
		}
		plan.Operations = append(plan.Operations, op)
	}
	return encodeContainer("compaction_plan", plan)
}

// decodeCompactionPlan returns the partition and the id of each file group in a plan, whichever other fields its writer has.
func decodeCompactionPlan(data []byte) (groups [][2]string, _ error) {
	r, err := ocf.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var plan map[string]any
	if err := errors.Join(r.Decode(&plan), r.Close()); err != nil {
		return nil, err
	}
	operations, _ := plan["operations"].([]any)
	for _, operation := range operations {
		fields, _ := operation.(map[string]any)
		partition, _ := fields["partitionPath"].(string)
		id, _ := fields["fileId"].(string)
		if id == "" {
			return nil, errors.New("an operation names no file group")
		}
		groups = append(groups, [2]string{partition, id})
	}
	return groups, nil
}

type cleanPlan struct {
	Retained   actionInstant          `avro:"earliestInstantToRetain"`
	LastCommit string                 `avro:"lastCompletedCommitTimestamp"`
	Policy     string                 `avro:"policy"`
	Version    int32                  `avro:"version"`
	Files      map[string][]cleanFile `avro:"filePathsToBeDeletedPerPartition"`
}

type actionInstant struct {
	Time   string `avro:"timestamp"`
	Action string `avro:"action"`
	State  string `avro:"state"`
}

type cleanFile struct {
	Path      string `avro:"filePath"`
	Bootstrap bool   `avro:"isBootstrapBaseFile"`
}

type cleanResult struct {
	Start      string               `avro:"startCleanTime"`
	Millis     int64                `avro:"timeTakenInMillis"`
	Deleted    int                  `avro:"totalFilesDeleted"`
	Retained   string               `avro:"earliestCommitToRetain"`
	LastCommit string               `avro:"lastCompletedCommitTimestamp"`
	Partitions map[string]deletions `avro:"partitionMetadata"`
	Version    int32                `avro:"version"`
}

// deletions is what a clean or a rollback does in a partition. Each schema takes some of its fields.
type deletions struct {
	Partition string   `avro:"partitionPath"`
	Policy    string   `avro:"policy"`
	Names     []string `avro:"deletePathPatterns"`
	Paths     []string `avro:"filesToBeDeleted"`
	Deleted   []string `avro:"successDeleteFiles"`
	Failed    []string `avro:"failedDeleteFiles"`
}

func (t *Table) deletions() map[string]deletions {
	byPartition := map[string]deletions{}
	for _, deleted := range t.claim.Deletes {
		partition, name := path.Split(deleted)
		partition = partition[:max(len(partition)-1, 0)]
		d := byPartition[partition]
		d.Partition, d.Policy, d.Names, d.Paths = partition, cleanPolicy, append(d.Names, name), append(d.Paths, t.store.String()+"/"+deleted)
		d.Deleted = d.Paths
		if t.claim.Action == actionClean {
			d.Deleted = d.Names
		}
		byPartition[partition] = d
	}
	return byPartition
}

func (t *Table) encodeClean() (plan, result []byte, err error) {
	c, last := &t.claim, ""
	if writes := t.timeline.writes(); len(writes) > 0 {
		last = writes[len(writes)-1].time
	}
	p := cleanPlan{actionInstant{c.Retained, t.writeAction(), "COMPLETED"}, last, cleanPolicy, planVersion, map[string][]cleanFile{}}
	byPartition := t.deletions()
	for partition, d := range byPartition {
		for _, whole := range d.Paths {
			p.Files[partition] = append(p.Files[partition], cleanFile{Path: whole})
		}
	}
	if plan, err = encodeContainer("clean_plan", p); err != nil {
		return nil, nil, err
	}
	result, err = encodeContainer("clean_result", cleanResult{
		Start: c.Instant, Deleted: len(c.Deletes), Retained: c.Retained, LastCommit: last, Partitions: byPartition, Version: planVersion,
	})
	return plan, result, err
}

type instantInfo struct {
	Time   string `avro:"commitTime"`
	Action string `avro:"action"`
}

type rollbackPlan struct {
	Instant  instantInfo `avro:"instantToRollback"`
	Requests []deletions `avro:"RollbackRequests"`
	Version  int32       `avro:"version"`
}

type rollbackResult struct {
	Start      string               `avro:"startRollbackTime"`
	Millis     int64                `avro:"timeTakenInMillis"`
	Deleted    int                  `avro:"totalFilesDeleted"`
	Commits    []string             `avro:"commitsRollback"`
	Partitions map[string]deletions `avro:"partitionMetadata"`
	Version    int32                `avro:"version"`
	Instants   []instantInfo        `avro:"instantsRollback"`
}

func (t *Table) encodeRollback() (plan, result []byte, err error) {
	c, byPartition := &t.claim, t.deletions()
	p := rollbackPlan{instantInfo{c.RolledBack, c.RolledBackAction}, []deletions{}, rollbackVersion}
	for _, d := range byPartition {
		p.Requests = append(p.Requests, d)
	}
	if plan, err = encodeContainer("rollback_plan", p); err != nil {
		return nil, nil, err
	}
	result, err = encodeContainer("rollback_result", rollbackResult{
		Start: c.Instant, Deleted: len(c.Deletes), Commits: []string{c.RolledBack}, Partitions: byPartition, Version: rollbackVersion, Instants: []instantInfo{p.Instant},
	})
	return plan, result, err
}
