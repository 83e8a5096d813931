package connect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamctl/engine/config"
	"streamctl/engine/keys"
	"streamctl/internal/secret"
)

const (
	// usualCheckpointInterval is the default of a pipeline file.
	usualCheckpointInterval = 5 * time.Second
	maxConnectors           = 1000
	// storeKey is streamctl's own key in a worker's file. Connect keeps in topics what streamctl keeps in files.
	storeKey = "streamctl.checkpoints"
)

// translation is the work on one set of files.
type translation struct {
	report
	env config.Environment
	// worker is empty if there is no worker file.
	worker     *section
	connectors []*connector
	// asked holds every key that was looked for, as the choices for a mistyped one.
	asked     map[string]bool
	variables []Variable

	// name is the job's, and folder holds what it keeps between runs.
	name, folder string
	nodes        *entry
	parallelism  int
	// checkpointEvery is set by a connector that commits more often than is usual.
	checkpointEvery time.Duration
}

func newTranslation(env config.Environment) *translation {
	return &translation{env: env, worker: newSection(Place{}), asked: map[string]bool{}, checkpointEvery: usualCheckpointInterval}
}

// translate returns the top of the document. Start is the place for what concerns no one line.
func (t *translation) translate(sections []*section, start setting) *entry {
	top := &entry{from: start}
	if !t.findConnectors(sections, start) {
		return top
	}
	t.nodes = &entry{from: start}
	for _, kind := range []string{"sources", "operators", "sinks"} {
		t.nodes.child(kind)
	}
	t.nameJob()
	for _, c := range t.connectors {
		c.translate()
	}

	top.fix("name", t.name)
	if t.parallelism > 0 {
		top.fix("parallelism", strconv.Itoa(min(t.parallelism, keys.Groups)))
	}
	sharedStore := t.translateStore(top.child("checkpoint"))
	if t.checkpointEvery < usualCheckpointInterval {
		top.child("checkpoint").fix("interval", t.checkpointEvery.String())
	}
	t.translateCluster(top, sharedStore)
	top.entries = append(top.entries, t.nodes.entries...)

	for _, c := range t.connectors {
		t.remarkOnUnread(c.own)
	}
	t.remarkOnUnread(t.worker)
	return top
}

// translateCluster is the one place that reads a distributed worker's group.id.
func (t *translation) translateCluster(top *entry, sharedStore bool) {
	var clustered bool
	for _, c := range t.connectors {
		group := c.get("group.id")
		if !group.given() || clustered {
			continue
		}
		clustered = true
		cluster := top.child("cluster")
		c.connect(cluster, func(key string) setting { return c.getFrom([]*section{c.worker, c.own}, key) })
		// Each of the connectors has one reader or one writer, so the other workers stand by.
		cluster.set("slots", group.with("1"))
		if !sharedStore {
			t.warn(group, "workers must share their checkpoints, and one that does not is refused; to run on several machines, set %s to a shared folder or a bucket", storeKey)
		}
	}
}

// translateStore reports whether the files say where the checkpoints go.
func (t *translation) translateStore(checkpoint *entry) (given bool) {
	root := t.connectors[0].getFrom([]*section{t.worker}, storeKey)
	switch {
	case !root.given():
		checkpoint.fix("store", filepath.Join(t.folder, ".streamctl", t.name))
	case strings.Contains(root.value, "://"):
		store, err := url.JoinPath(root.value, url.PathEscape(t.name))
		if err != nil {
			t.fail(root, "is neither a folder nor a URL such as s3://bucket/folder")
		}
		checkpoint.set("store", root.with(store))
	default:
		t.setPath(checkpoint, "store", root.with(filepath.Join(root.value, t.name)))
	}
	return root.given()
}

// findConnectors tells the worker from the connectors, which it puts in the order of
// their names, so that the order of the files does not change the job.
func (t *translation) findConnectors(sections []*section, start setting) bool {
	if len(sections) > maxConnectors {
		t.fail(start, "a job may have at most %d connectors", maxConnectors)
		return false
	}
	var own []*section
	for _, s := range sections {
		switch {
		case isConnector(s):
			own = append(own, s)
		case t.worker.File == "":
			t.worker = s
		case !t.failed():
			t.fail(setting{Place: s.Place}, "this file names no connector, and %s is already the worker's; set connector.class", t.worker.File)
		}
	}
	if len(own) == 0 && !t.failed() {
		t.fail(start, "no connector is described; add a connector's file, or set connector.class")
	}
	t.fillReferences(own)
	for _, s := range own {
		if c := t.newConnector(s); c != nil {
			t.connectors = append(t.connectors, c)
		}
	}
	slices.SortStableFunc(t.connectors, func(a, b *connector) int { return cmp.Compare(a.id, b.id) })
	t.connectors = slices.CompactFunc(t.connectors, func(a, b *connector) bool {
		if a.id == b.id {
			t.fail(a.name, "the connector at %s has the same name, or nearly; give each its own", b.name.Place)
		}
		return a.id == b.id
	})
	return len(t.connectors) > 0
}

func (t *translation) nameJob() {
	var labels []string
	var dataDir setting
	for _, c := range t.connectors {
		labels = append(labels, c.label)
		if c.kind.dataDir != nil {
			if dir := c.kind.dataDir(c); !dataDir.given() {
				dataDir = dir
			} else if dir.given() && dir.value != dataDir.value {
				t.note(dir, "the job has one checkpoint store, under the folder of %s", dataDir.Place)
			}
		}
	}
	first := t.connectors[0]
	t.name = shorten(strings.Join(labels, "+"))
	t.folder = t.env.Resolve(cmp.Or(dataDir.value, filepath.Dir(first.own.File)))
	if len(labels) > 1 {
		t.note(setting{Place: first.own.Place}, "these connectors are one job, %s; another set of connectors is another job, with its own checkpoints", t.name)
	}
}

// shorten leaves room for a suffix in a node's id, and keeps long names apart.
func shorten(name string) string {
	const longest, kept = 50, 41
	runes := []rune(name)
	if len(runes) <= longest {
		return name
	}
	return string(runes[:kept]) + "-" + digest(name)
}

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:4])
}

// setSecret puts a variable in the place of a setting, if that is given.
func (t *translation) setSecret(e *entry, key, name string, s setting) {
	if !s.given() {
		return
	}
	unique := name
	for n := 2; ; n++ {
		i := slices.IndexFunc(t.variables, func(v Variable) bool { return v.Name == unique })
		if i < 0 {
			t.variables = append(t.variables, Variable{unique, s})
		}
		if i < 0 || t.variables[i].from.value == s.value {
			break
		}
		unique = fmt.Sprintf("%s_%d", name, n)
	}
	e.setYAML(key, "${"+unique+"}", s)
}

// setURL hides the whole of an address that may hold a password.
func (t *translation) setURL(e *entry, key, name string, s setting) {
	if secret.MayHold(s.value) {
		t.setSecret(e, key, name, s)
	} else {
		e.set(key, s)
	}
}

// setPath makes a path absolute, so that it means the same wherever the YAML is saved.
func (t *translation) setPath(e *entry, key string, s setting) {
	e.set(key, s.with(t.env.Resolve(s.value)))
}
