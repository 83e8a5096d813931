package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// entry is a line of a journal.
type entry struct {
	account, amount int
	at              time.Time
	isCharge        bool
}

// bank is a folder in which statements.yaml runs, with a record of all that its journals were given.
type bank struct {
	t       *testing.T
	folder  string
	random  *rand.Rand
	lines   int
	entries []entry
}

var journals = []string{"payments/a.jsonl", "payments/b.jsonl", "charges/a.jsonl", "charges/b.jsonl"}

func newBank(t *testing.T) *bank {
	b := &bank{t: t, folder: t.TempDir(), random: rand.New(rand.NewPCG(1, 2))}
	pipeline, err := os.ReadFile("statements.yaml")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(b.folder, "statements.yaml"), pipeline, 0o666))
	must(t, os.Mkdir(filepath.Join(b.folder, "payments"), 0o777))
	must(t, os.Mkdir(filepath.Join(b.folder, "charges"), 0o777))
	return b
}

// grow adds three and a half hours to each journal, a line a minute. Times are out of order by less than max_delay.
func (b *bank) grow() {
	const lines, accounts = 210, 40
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, journal := range journals {
		var text []byte
		for n := range lines {
			e := entry{b.random.IntN(accounts), 1 + b.random.IntN(99), start.Add(time.Duration(b.lines+n+b.random.IntN(10)) * time.Minute), journal[0] == 'c'}
			text = fmt.Appendf(text, `{"account":%d,"at":%q,"amount":%d}`+"\n", e.account, e.at.Format(time.RFC3339), e.amount)
			b.entries = append(b.entries, e)
		}
		file, err := os.OpenFile(filepath.Join(b.folder, journal), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
		must(b.t, err)
		_, err = file.Write(text)
		must(b.t, cmp.Or(err, file.Close()))
	}
	b.lines += lines
}

// expected works the statements out from all entries at once.
func (b *bank) expected() []string {
	type period struct {
		account int
		until   time.Time
	}
	entries := slices.Clone(b.entries)
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Or(x.at.Compare(y.at), cmp.Compare(y.signed(), x.signed())) })
	balances, lowest, statements := map[int]int{}, map[period]int{}, map[period]string{}
	for _, e := range entries {
		p := period{e.account, e.at.Truncate(time.Hour).Add(time.Hour)}
		if statements[p] == "" {
			lowest[p] = balances[e.account]
		}
		balances[e.account] += e.signed()
		lowest[p] = min(lowest[p], balances[e.account])
		statements[p] = fmt.Sprintf(`{"account":%d,"until":%q,"balance":%d,"lowest":%d}`, e.account, p.until.Format(time.RFC3339), balances[e.account], lowest[p])
	}
	return slices.Sorted(maps.Values(statements))
}

func (e entry) signed() int {
	if e.isCharge {
		return -e.amount
	}
	return e.amount
}

func (b *bank) issued() []string {
	data, err := os.ReadFile(filepath.Join(b.folder, "statements.jsonl"))
	must(b.t, err)
	return slices.Sorted(strings.FieldsSeq(string(data)))
}

func (b *bank) shop(parallelism int, follow bool, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.t.Context(), "shop", append(args, "statements.yaml")...)
	cmd.Dir, cmd.Stderr = b.folder, b.t.Output()
	cmd.Env = append(os.Environ(), fmt.Sprint("PARALLELISM=", parallelism), fmt.Sprint("FOLLOW=", follow))
	return cmd
}

func (b *bank) isCheckpointed() bool {
	shown, err := b.shop(1, true, "checkpoint", "show").Output()
	return err == nil && strings.Count(string(shown), fmt.Sprintf("after %d lines", b.lines)) == len(journals)
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// Each run is killed with open periods in its checkpoint, and with statements in the file that may be newer than that.
func TestStatementsSurviveKillsAndRescaling(t *testing.T) {
	b := newBank(t)
	for _, parallelism := range []int{1, 3, 2, 5} {
		b.grow()
		job := b.shop(parallelism, true, "run")
		must(t, job.Start())
		await(t, "a checkpoint of all lines", b.isCheckpointed)
		before := len(b.issued())
		b.grow()
		await(t, "more statements", func() bool { return len(b.issued()) > before })
		must(t, job.Process.Kill())
		if err := job.Wait(); job.ProcessState.Exited() {
			t.Fatalf("the job ended before it was killed: %v", err)
		}
	}
	// Without follow the journals have an end, which closes the last periods.
	must(t, b.shop(4, false, "run").Run())

	got, want := b.issued(), b.expected()
	if !slices.Equal(got, want) {
		wrong := slices.DeleteFunc(slices.Clone(got), func(line string) bool { return slices.Contains(want, line) })
		t.Errorf("got %d statements, want %d; these are wrong: %s", len(got), len(want), wrong)
	}
}
