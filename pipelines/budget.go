package pipelines

import (
	"time"

	"streamctl/engine"
)

type errorBudget struct {
	Records int64         `yaml:"records" min:"1" doc:"Maximum number of records that one node may reject within the window."`
	Percent float64       `yaml:"percent" min:"0.0001" doc:"Largest share of its records that one node may reject within the window. It is calculated on at least 1,000 records."`
	Window  time.Duration `yaml:"window" default:"10m" min:"1s" doc:"Period over which rejected records are counted."`
}

// Validate implements engine.Validator.
func (b *errorBudget) Validate() []engine.Problem {
	if b.Percent >= 100 {
		return []engine.Problem{{Key: "percent", Message: "must be below 100; for no limit, leave it out"}}
	}
	return nil
}
