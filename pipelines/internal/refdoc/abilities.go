package refdoc

import (
	"strings"

	"streamctl/engine"
	"streamctl/engine/config"
)

// ability is something that users can do with a node only if its traits declare it.
type ability struct {
	text string
	has  bool
}

const connects = "[`validate --connect`](commands.md) checks its servers or files"

func abilitiesOf(node any) []ability {
	defaults := config.Parse(nil, config.Environment{})
	defaults.Decode(defaults.Top(), node) // That required keys are missing is of no concern to Traits.
	switch node := node.(type) {
	case engine.Source:
		t := node.Traits()
		return []ability{
			{connects, t.Checker != nil},
			{"[`checkpoint set`](positions.md) moves its positions", t.Seeker != nil},
			{"[`verify`](repair.md) compares targets with it", t.Rows != nil || t.History != nil},
			{"[`run --rebuild`](rebuild.md) takes a new snapshot of it", t.Rows != nil},
			{"[`replay`](replay.md) reads a row again, in place of an outdated dead letter", t.Rows != nil},
			{"[`replay`](replay.md) takes back records that the source itself has rejected", t.Screen != nil},
			{"A sink can [keep its positions](targets.md#a-job-without-its-checkpoints) in the target", t.Log != nil},
		}
	case engine.Sink:
		t := node.Traits()
		return []ability{
			{connects, t.Checker != nil},
			{"[`verify`](repair.md) compares its target with the sources", t.ReadBack != nil},
			{"[`verify --repair`](repair.md#repair) corrects single rows", t.ReadBack != nil && t.ReadBack.Cure == ""},
			{"[`run --rebuild`](rebuild.md) fills a new target and switches to it", t.Rebuilder != nil},
			{"[`replay --topic`](replay.md) reads dead letters from its servers", t.Archive != nil},
			{"It [keeps the sources' positions](targets.md#a-job-without-its-checkpoints) in its target", t.Positions != nil},
		}
	default:
		return nil
	}
}

// abilitySection is empty for an operator.
func abilitySection(abilities []ability) string {
	if len(abilities) == 0 {
		return ""
	}
	rows := []string{"| Ability | Supported |", "|---|---|"}
	for _, a := range abilities {
		rows = append(rows, row(a.text, map[bool]string{true: "yes", false: "no"}[a.has]))
	}
	return "\n## Abilities\n\nThis table applies with the default settings.\n\n" + strings.Join(rows, "\n") + "\n"
}
