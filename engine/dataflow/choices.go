package dataflow

import (
	"errors"
	"slices"
	"strings"

	"streamctl/checkpoint"
)

// Choice is what the user has chosen for a node whose past no longer fits. It counts until a checkpoint holds its label.
type Choice struct {
	Node, Label string
	// Accepts says that the node is to go on as it is. Other choices are carried out before the job runs, and are then Done.
	Accepts, Done bool
}

// FlagLabel begins the label of a choice that comes from a flag. A run without that choice forgets such a label.
const FlagLabel = "--"

// Flagged reports whether a choice comes from a flag.
func (c Choice) Flagged() bool { return strings.HasPrefix(c.Label, FlagLabel) }

func (c Choice) entry() string { return c.Node + "=" + c.Label }

// Due reports whether a choice is yet to take effect on a job whose latest checkpoint is m.
func (c Choice) Due(m *checkpoint.Manifest) bool { return !slices.Contains(m.Spent, c.entry()) }

// Spend returns a Manifest.Spent with the labels of more choices.
func Spend(spent []string, choices ...Choice) []string {
	spent = slices.Clone(spent)
	for _, choice := range choices {
		spent = append(spent, choice.entry())
	}
	slices.Sort(spent)
	return slices.Compact(spent)
}

// Choices returns those that the job was given.
func (j *Job) Choices() []Choice { return j.options.Choices }

// chooses is false for a run that only finishes off, or stands in for, the work of the job.
func (j *Job) chooses() bool { return !j.options.Interlude && !j.options.Share.Halted }

// spentAfter returns the Manifest.Spent of the checkpoints that follow from.
func (j *Job) spentAfter(from *checkpoint.Manifest) []string {
	if !j.chooses() {
		return from.Spent
	}
	spent := slices.DeleteFunc(slices.Clone(from.Spent), func(entry string) bool {
		_, label, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(label, FlagLabel) && !slices.ContainsFunc(j.options.Choices, func(c Choice) bool { return c.entry() == entry })
	})
	return Spend(spent, slices.DeleteFunc(slices.Clone(j.options.Choices), func(c Choice) bool { return !c.Accepts && !c.Done })...)
}

// Accepts reports whether the user lets a node go on from a checkpoint, whatever it lacks or has wrong. That covers
// what the job finds as it starts, and not what happens before it restarts by itself.
func (j *Job) Accepts(from *checkpoint.Manifest, id string) bool {
	return !j.started && slices.Contains(j.options.AcceptGap, id) ||
		j.chooses() && slices.ContainsFunc(j.options.Choices, func(c Choice) bool { return c.Node == id && c.Accepts && c.Due(from) })
}

// acceptsState is Accepts for what a step keeps. That of a keeper matters only to the sinks behind it.
func (j *Job) acceptsState(from *checkpoint.Manifest, step *Step) bool {
	if j.Accepts(from, step.ID) {
		return true
	}
	share := &j.options.Share
	return step.Added && j.chooses() && !slices.ContainsFunc(share.Whole.Downstream(share.inWhole(step)), func(later *Step) bool {
		return later.Sink != nil && !j.Accepts(from, later.ID)
	})
}

// undecided is the refusal of a sink that a choice would settle.
type undecided struct {
	error
	sink string
}

func (e undecided) Unwrap() error { return e.error }

func (e undecided) Is(target error) bool { return target == awaited(e.sink) }

type awaited string

func (a awaited) Error() string { return "sink " + string(a) + " awaits a choice" }

// AwaitsChoice reports whether a job has stopped because a sink's target is new, lost or outdated.
func AwaitsChoice(err error, sink string) bool { return errors.Is(err, awaited(sink)) }

// AwaitsAnyChoice is AwaitsChoice for any sink.
func AwaitsAnyChoice(err error) bool { return errors.As(err, new(undecided)) }
