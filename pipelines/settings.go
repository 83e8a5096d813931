package pipelines

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"

	"streamctl/engine"
	"streamctl/engine/cluster"
	"streamctl/engine/config"
	"streamctl/engine/keys"
	"streamctl/internal/objects"
	"streamctl/pipelines/monitor/address"
)

const (
	// maxParallelism leaves every subtask a key group.
	maxParallelism = keys.Groups
	nameRule       = "must not start with a dot or hold a slash, a backslash or a control character, because it names a folder"
)

// settings are the top-level keys other than the sections of nodes.
type settings struct {
	Name        string             `yaml:"name" doc:"Names the job in logs, and its default checkpoint store. Default: the file's name without its extension."`
	Parallelism int                `yaml:"parallelism" min:"1" doc:"Number of parallel copies (subtasks) of each node that can have several, at most 128. It may change between runs. Default: the number of CPUs."`
	Checkpoint  checkpointSettings `yaml:"checkpoint" doc:"Where and how often the job saves its progress."`
	HTTP        address.Address    `yaml:"http" doc:"Where to serve the metrics, health checks and dashboard: a port such as 9464, which is on loopback, or host:port. Default: nothing is served."`
	ErrorBudget errorBudget        `yaml:"error_budget" doc:"Stops the job when a node rejects too many records. Default: no limit."`
	Choices     map[string]choice  `yaml:"choices" doc:"What to do, once, about a sink whose target is new or lost, or whose rows an edit leaves wrong. Each key is a node's id."`
	Cluster     cluster.Settings   `yaml:"cluster" doc:"Runs the job on many workers, which these Kafka brokers coordinate. Default: one process."`
}

func readSettings(doc *config.Document, top config.Entry, path string, env config.Environment) settings {
	var s settings
	doc.Decode(top, &s, sections...)
	if s.Name == "" {
		s.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if _, given := top.Get("name"); !given && !isFolderName(s.Name) {
			doc.Report(config.Start, "", `set "name": it defaults to the file's name, but a name `+nameRule)
		}
	}
	if s.Parallelism == 0 {
		s.Parallelism = min(runtime.GOMAXPROCS(0), maxParallelism)
	}
	if s.Checkpoint.Store.Given == "" {
		store := filepath.Join(storeFolder, s.Name)
		s.Checkpoint.Store = engine.Path{Given: store, Resolved: env.Resolve(store)}
		s.Checkpoint.location = objects.Location{Folder: s.Checkpoint.Store.Resolved}
	}
	return s
}

func isFolderName(name string) bool {
	return name != "" && name[0] != '.' && !strings.ContainsAny(name, `/\`) && !strings.ContainsFunc(name, unicode.IsControl)
}

// Validate implements engine.Validator.
func (s *settings) Validate() (problems []engine.Problem) {
	if s.Name != "" && !isFolderName(s.Name) {
		problems = append(problems, engine.Problem{Key: "name", Message: nameRule})
	}
	if s.Parallelism > maxParallelism {
		problems = append(problems, engine.Problem{Key: "parallelism", Message: fmt.Sprintf("must be at most %d", maxParallelism)})
	}
	return problems
}
