package cluster

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"streamctl/checkpoint"
	"streamctl/checkpoint/versioned"
	"streamctl/engine/kit/kafkaclient"
)

const deploymentVersion = 1

// deployment is what the workers of a job agree on. It stands in the checkpoint
// of the single process, in place of the nodes, for as long as the job is spread over tasks.
type deployment struct {
	Version int `json:"version"`
	// Prefix begins the names of the topics and transactional ids, and Epoch those of the tasks' folders.
	// Both are new each time the job is spread.
	Prefix string `json:"prefix"`
	Epoch  string `json:"epoch"`
	Group  string `json:"group"`
	Slots  int    `json:"slots"`
	Shape  string `json:"shape"`

	// Run is new each time a worker starts while no other runs. A task's end counts only within one run.
	Run  string `json:"run"`
	Once bool   `json:"once,omitempty"`
	// Keys is the pipeline's nodes, as Definition.Keys gives them.
	Keys map[string]string `json:"keys"`
}

var unfitForTopics = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// tagLength is that of each half of an epoch. The first follows from the lineage, and so tells whose topics they are.
const tagLength = 6

func newDeployment(pipeline, lineage string, slots int, layout *Layout) *deployment {
	const longestName = 150
	epoch := fmt.Sprintf("%x", sha256.Sum256([]byte(lineage)))[:tagLength] + strings.ToLower(rand.Text()[:tagLength])
	name := unfitForTopics.ReplaceAllString(pipeline, "-")
	return &deployment{
		Version: deploymentVersion, Prefix: kafkaclient.OwnPrefix + name[:min(len(name), longestName)] + "_" + epoch,
		Epoch: epoch, Group: groupOf(pipeline), Slots: slots, Shape: layout.shape(),
	}
}

// groupOf has no epoch in it, so that workers whose stores differ by mistake meet.
func groupOf(pipeline string) string { return "streamctl-cluster-" + pipeline }

// deploymentIn returns nil unless the job is spread. m may be nil.
func deploymentIn(m *checkpoint.Manifest) (*deployment, error) {
	if m == nil || m.Cluster == nil {
		return nil, nil
	}
	d := new(deployment)
	return d, versioned.Decode("description of the cluster", m.Cluster, deploymentVersion, d)
}

const tasksSuffix = "_tasks"

// tasksTopic has a partition per task. The group deals those out, and each says which checkpoints of its task count.
func (d *deployment) tasksTopic() string { return d.Prefix + tasksSuffix }

// progressTopic has the markers of the shuffles, and says which tasks have ended.
func (d *deployment) progressTopic() string { return d.Prefix + "_progress" }

func (d *deployment) topicOf(stage *Stage) string {
	return d.Prefix + "_stage" + strconv.Itoa(stage.Number)
}

func (d *deployment) folderOf(t task) string { return d.Epoch + "-" + t.name() }

// errMismatch marks a refusal that ends when the other workers do.
var errMismatch = errors.New("other workers are running this job")

// admit fails unless a worker would run the same job as those that are running.
func (d *deployment) admit(slots int, once bool, keys map[string]string) error {
	var differences []string
	differ := func(key, theirs, ours string) {
		if theirs != ours {
			differences = append(differences, fmt.Sprintf("%s is %s here, but %s there", key, ours, theirs))
		}
	}
	differ("cluster.slots", strconv.Itoa(d.Slots), strconv.Itoa(slots))
	differ("--once", strconv.FormatBool(d.Once), strconv.FormatBool(once))
	shown := func(keys map[string]string, key string) string {
		if text, set := keys[key]; set {
			return strconv.Quote(text)
		}
		return "not set"
	}
	all := slices.AppendSeq(slices.Collect(maps.Keys(d.Keys)), maps.Keys(keys))
	slices.Sort(all)
	for _, key := range slices.Compact(all) {
		differ(key, shown(d.Keys, key), shown(keys, key))
	}
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%w from another pipeline file: %s. Use theirs, or stop them all first", errMismatch, strings.Join(differences, "; "))
}
