package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
)

var statementType = engine.Type[engine.Operator]{
	Name: "statement",
	Doc:  "Takes payments and charges, in that order of inputs. Emits a statement for each account and period with any of them.",
	New:  func() engine.Operator { return new(statement) },
}

// statement is the operator's config. A record's key is its account.
type statement struct {
	Period time.Duration `yaml:"period" default:"24h" min:"1s" doc:"Time that one statement covers."`
}

// The inputs, as the pipeline file must list them.
const (
	payments = iota
	charges
)

func (*statement) Traits() engine.OperatorTraits {
	return engine.OperatorTraits{
		Needs: engine.Structured, Takes: engine.Events, Gives: engine.Events,
		Keyed: true, Stateful: true, InputsApart: true, Timers: true,
		Stores: "each account's balance, and the amounts of its open periods",
	}
}

func (s *statement) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	if len(task.Inputs) != 2 {
		return nil, fmt.Errorf("it has %d inputs; give it the payments and then the charges", len(task.Inputs))
	}
	return &bookkeeper{period: s.Period, task: task, state: state, amounts: state.Named("amounts"), balances: state.Named("balances")}, nil
}

// bookkeeper keeps everything in State, so there is nothing to save or restore by hand.
type bookkeeper struct {
	period time.Duration
	task   engine.Task
	state  engine.State
	// amounts has, for each account, the amounts that no statement has shown yet, in the order of their times.
	amounts  engine.Entries
	balances engine.Entries
}

// Process only files the amounts. They arrive in any order, and the lowest balance depends on the order.
func (b *bookkeeper) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		r := &batch[i]
		amount, isInteger := r.Value.Get("amount").ExactInt()
		end := r.Time.Truncate(b.period).Add(b.period)
		if !isInteger {
			out.Reject(r, errors.New("the field amount holds no whole number"))
			continue
		}
		if !end.After(b.task.Watermark()) {
			out.Reject(r, errors.New("the statement for its period has been issued; raise max_delay"))
			continue
		}
		if out.Input == charges {
			amount = -amount
		}
		if err := b.amounts.Put(r.Key, subKey(r, out.Input), value.Int64(amount)); err != nil {
			return err
		}
		// Equal timers are one, so there is one for each account and period.
		if err := b.state.SetTimer(engine.Timer{Domain: engine.EventTime, At: end, Key: r.Key}); err != nil {
			return err
		}
	}
	return nil
}

// subKey sorts by time, and then payments before charges. The origin keeps apart what is equal in both.
func subKey(r *engine.Record, input int) []byte {
	sub := append(keys.AppendTime(nil, r.Time), byte(input))
	return append(binary.BigEndian.AppendUint64(sub, r.Origin.Position), r.Origin.Split...)
}

// OnTimer is called once both inputs have passed the end of a period.
func (b *bookkeeper) OnTimer(timer engine.Timer, out *engine.Output) error {
	opening, err := b.balances.Get(timer.Key, nil)
	if err != nil {
		return err
	}
	balance, lowest, end := opening.Int(), opening.Int(), keys.AppendTime(nil, timer.At)
	err = b.amounts.Range(timer.Key, nil, end, func(_ []byte, amount value.Value) (more bool, _ error) {
		balance += amount.Int()
		lowest = min(lowest, balance)
		return true, nil
	})
	if err != nil {
		return err
	}
	var row value.Builder
	row.BeginObject("")
	for name, member := range timer.Key.Fields() {
		row.Add(name, member)
	}
	row.AddString("until", timer.At.Format(time.RFC3339))
	row.AddInt64("balance", balance)
	row.AddInt64("lowest", lowest)
	out.Emit(&engine.Record{Key: timer.Key, Value: row.Finish(), Time: timer.At})
	return errors.Join(b.amounts.DeleteRange(timer.Key, nil, end), b.balances.Put(timer.Key, nil, value.Int64(balance)))
}

func (*bookkeeper) Flush(*engine.Output) error { return nil }
