package cluster

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/kit/kafkaclient"
)

// Settings is the keys under "cluster" in a pipeline file.
type Settings struct {
	kafkaclient.Connection `yaml:",inline"`
	Slots                  int           `yaml:"slots" default:"8" min:"1" doc:"Tasks of each stage that can be spread, and so the most workers that share it. At most 128. With 1, one worker runs the whole job and the others stand by."`
	SessionTimeout         time.Duration `yaml:"session_timeout" default:"8s" min:"1s" doc:"How long a worker may be silent before others take its tasks. Brokers take nothing under 6s by default."`
	TransactionTimeout     time.Duration `yaml:"transaction_timeout" default:"1m" min:"1s" doc:"How long a transaction that a crash leaves open can hold the next stage up, if no worker takes the task over."`
	WorkerName             string        `yaml:"worker_name" doc:"Names this process as the owner of its tasks. Default: the host's name and the process id."`
}

// Validate implements engine.Validator.
func (s *Settings) Validate() []engine.Problem {
	problems := s.Problems()
	if s.Slots > keys.Groups {
		problems = append(problems, engine.Problem{Key: "slots", Message: fmt.Sprintf("must be at most %d", keys.Groups)})
	}
	return problems
}

func (s *Settings) workerName() string {
	host, _ := os.Hostname() // It is only a label.
	return cmp.Or(s.WorkerName, fmt.Sprintf("%s-%d", cmp.Or(host, "localhost"), os.Getpid()))
}
