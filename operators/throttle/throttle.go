// Package throttle is the throttle operator.
package throttle

import (
	"context"
	_ "embed" // for the reference page
	"time"

	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/flow"

	"streamctl/engine"
	"streamctl/gostreams"
)

//go:embed doc.md
var doc string

// Operator is the throttle operator.
var Operator = engine.Type[engine.Operator]{Name: "throttle", Doc: doc, New: func() engine.Operator { return new(config) }}

const (
	// portionsPerSecond is how often records leave, if the rate allows that many.
	portionsPerSecond = 20
	maxRate           = 1e9
)

type config struct {
	Rate float64 `yaml:"rate" required:"true" min:"0.001" doc:"Most records per second, for the whole job. A fraction such as 0.5 is allowed."`
}

func (c *config) Validate() []engine.Problem {
	if c.Rate > maxRate {
		return []engine.Problem{{Key: "rate", Message: "must be at most 1000000000; for no limit, remove the operator"}}
	}
	return nil
}

func (c *config) Traits() engine.OperatorTraits {
	return engine.OperatorTraits{
		Single: true, KeepsFields: true, Effect: engine.OnlyPaces,
		MaxWait: time.Second / portionsPerSecond, MaxBatch: c.portion(), RowSettings: c.RowSettings,
	}
}

// portion is how many records leave at a time.
func (c *config) portion() int { return max(1, int(c.Rate/portionsPerSecond)) }

func (c *config) Open(ctx context.Context, _ engine.Task, _ engine.State) (engine.Processor, error) {
	p := &processor{ctx: ctx, rate: c.Rate}
	p.Processor = gostreams.NewProcessor(ctx, func() streams.Flow {
		return flow.NewThrottler(c.portion(), p.timeFor(c.portion()), 1, flow.Backpressure)
	})
	return p, nil
}

// processor carries the rate across drains, after each of which a new flow starts with a full quota.
type processor struct {
	*gostreams.Processor
	ctx     context.Context
	rate    float64
	flowing bool
	// paidUntil is when the records of the latest flow have had their time.
	paidUntil time.Time
}

func (p *processor) timeFor(records int) time.Duration {
	return time.Duration(float64(records) / p.rate * float64(time.Second))
}

func (p *processor) Process(batch []engine.Record, out *engine.Output) error {
	if !p.flowing {
		if err := engine.Sleep(p.ctx, time.Until(p.paidUntil)); err != nil {
			return err
		}
		p.flowing, p.paidUntil = true, time.Now()
	}
	p.paidUntil = p.paidUntil.Add(p.timeFor(len(batch)))
	return p.Processor.Process(batch, out)
}

func (p *processor) Flush(out *engine.Output) error {
	p.flowing = false
	return p.Processor.Flush(out)
}
