package pipelines

import (
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"streamctl/engine"
	"streamctl/internal/config"
	"streamctl/internal/keys"
	"streamctl/internal/objects"
)

const (
	// maxParallelism leaves every subtask a key group.
	maxParallelism = keys.Groups
	nameRule       = "must not start with a dot or hold a slash, a backslash or a control character, because it names a folder"
)

// settings are the top-level keys other than the sections of nodes.
type settings struct {
	Name        string             `yaml:"name" doc:"Names the job in logs, and its default checkpoint store. Default: the file's name without its extension."`
	Parallelism int                `yaml:"parallelism" min:"1" doc:"Subtasks of each node that can run in parallel, at most 128. It may change between runs. Default: the number of CPUs."`
	Checkpoint  checkpointSettings `yaml:"checkpoint" doc:"Where and how often the job saves its progress."`
	HTTP        string             `yaml:"http" doc:"Address that serves the metrics, health checks and dashboard, such as 127.0.0.1:8080, or :8080 for every interface. Default: none is served."`
}

// unsupported are top-level keys that are reserved but not yet implemented.
var unsupported = map[string]string{
	"cluster": "this release runs a job in one process; remove the key",
}

func readSettings(doc *config.Document, top config.Entry, path string, env config.Environment) settings {
	for key, message := range unsupported {
		if e, given := top.Get(key); given {
			doc.Report(e.Position, e.Path, "not supported: "+message)
		}
	}
	var s settings
	doc.Decode(top.Without(func(key string) bool { return unsupported[key] != "" }), &s, sections...)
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
	if s.HTTP != "" && !isListenAddress(s.HTTP) {
		problems = append(problems, engine.Problem{Key: "http", Message: "must be a host and a port, such as 127.0.0.1:8080, or :8080 for every interface"})
	}
	return problems
}

func isListenAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "/@ ") {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}
