//go:build unix

package file

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/internal/testkit"
)

// logFile is the model of one generation of a log.
type logFile struct {
	name  string
	lines []string
	// old says that it was rotated before the job began.
	old bool
}

// world is a program that writes a log, a tool that rotates it, and a job that follows it into a sink that forgets what a kill rolls back.
type world struct {
	t      *testing.T
	r      *rapid.T
	dir    string
	source engine.Source
	task   engine.Task
	// naming gives the name of the rotated file with a serial number, and shifts says that the newest is always number 1.
	naming string
	shifts bool
	header string

	// files has the log last, and the rotated ones before it.
	files            []*logFile
	written, rotated int
	now              time.Time
	// excused has the lines that were destroyed, so that they may or may not have been read.
	excused map[string]bool

	reader    engine.Reader
	added     map[string]bool
	stored    []engine.Split
	delivered []engine.Record
	durable   int
}

func (w *world) path(f *logFile) string { return filepath.Join(w.dir, f.name) }
func (w *world) log() *logFile          { return w.files[len(w.files)-1] }

// touch gives each write a later time than the last, as it has when they are not microseconds apart.
func (w *world) touch(f *logFile) {
	w.now = w.now.Add(time.Second)
	must(w.t, os.Chtimes(w.path(f), w.now, w.now))
}

func (w *world) text(f *logFile) string {
	if len(f.lines) == 0 {
		return ""
	}
	return w.header + strings.Join(f.lines, "\n") + "\n"
}

func (w *world) create(f *logFile) {
	put(w.t, w.path(f), w.text(f))
	w.touch(f)
}

func (w *world) write(f *logFile) {
	before := len(w.text(f))
	for range rapid.SampledFrom([]int{1, 1, 2, 3, batchSize + 1}).Draw(w.r, "lines") {
		w.written++
		f.lines = append(f.lines, fmt.Sprintf("line %d", w.written))
	}
	more := w.text(f)[before:]
	appendTo(w.t, w.path(f), more[:len(more)-2])
	w.touch(f)
	w.meanwhile()
	appendTo(w.t, w.path(f), more[len(more)-2:])
	w.touch(f)
}

func (w *world) rename(f *logFile, name string) {
	must(w.t, os.Rename(w.path(f), filepath.Join(w.dir, name)))
	f.name = name
	w.meanwhile()
}

// makeRoom returns the name for the next rotated file.
func (w *world) makeRoom() string {
	if w.rotated++; !w.shifts {
		return fmt.Sprintf(w.naming, w.rotated)
	}
	for i, f := range w.files[:len(w.files)-1] {
		w.rename(f, fmt.Sprintf(w.naming, len(w.files)-i)+strings.TrimPrefix(f.name, unpackedName(f.name)))
	}
	return fmt.Sprintf(w.naming, 1)
}

func (w *world) rotateByRenaming() {
	old := w.log()
	w.rename(old, w.makeRoom())
	w.files = append(w.files, &logFile{name: "app.log"})
	w.create(w.log())
	if rapid.Bool().Draw(w.r, "late lines") && len(old.lines) > 0 {
		w.meanwhile()
		w.write(old)
	}
}

// putSlowly writes a file in steps, between which the job may look.
func (w *world) putSlowly(f *logFile, content string) {
	put(w.t, w.path(f), "")
	w.meanwhile()
	appendTo(w.t, w.path(f), content[:len(content)/2])
	w.meanwhile()
	appendTo(w.t, w.path(f), content[len(content)/2:])
	w.touch(f)
	w.meanwhile()
}

func (w *world) rotateByCopying() {
	copied := &logFile{name: w.makeRoom(), lines: slices.Clone(w.log().lines)}
	w.putSlowly(copied, w.text(copied))
	if len(copied.lines) > 0 && rapid.Bool().Draw(w.r, "lines that miss the copy") {
		w.write(w.log())
		w.excuse(w.log().lines[len(copied.lines):])
		w.meanwhile()
	}
	w.log().lines = nil
	w.create(w.log())
	w.files = slices.Insert(w.files, len(w.files)-1, copied)
}

func (w *world) compress() {
	i := slices.IndexFunc(w.files, func(f *logFile) bool { return f.name == unpackedName(f.name) })
	plain := w.files[i]
	if plain == w.log() {
		return
	}
	packed := &logFile{name: plain.name + ".gz", lines: plain.lines, old: plain.old}
	w.putSlowly(packed, gzipped(w.t, w.text(plain)))
	must(w.t, os.Remove(w.path(plain)))
	w.files[i] = packed
}

func (w *world) excuse(lines []string) {
	for _, line := range lines {
		w.excused[line] = true
	}
}

func (w *world) truncate() {
	w.excuse(w.log().lines)
	w.log().lines = nil
	w.create(w.log())
}

func (w *world) deleteOldest() {
	if len(w.files) > 1 {
		w.excuse(w.files[0].lines)
		must(w.t, os.Remove(w.path(w.files[0])))
		w.files = w.files[1:]
	}
}

func (w *world) start() {
	var err error
	if w.reader, err = enginetest.OpenReader(w.t, w.source, w.task, w.stored); err != nil {
		w.r.Fatal(err)
	}
	w.checkpoint()
	w.added = map[string]bool{}
	for _, split := range w.stored {
		w.added[split.ID] = true
	}
}

func (w *world) checkpoint() {
	var err error
	w.stored, err = w.reader.Snapshot()
	must(w.t, err)
	w.durable = len(w.delivered)
}

func (w *world) kill() {
	must(w.t, w.reader.Close())
	w.reader, w.delivered = nil, w.delivered[:w.durable]
}

func (w *world) discover() {
	ids, err := w.source.Discover(w.t.Context(), w.task)
	must(w.t, err)
	for _, id := range ids {
		if !w.added[id] {
			w.added[id] = true
			must(w.t, w.reader.Add(w.t.Context(), []engine.Split{{ID: id}}))
		}
	}
}

func (w *world) poll() (ended bool) {
	var out engine.Output
	err := w.reader.Poll(w.r.Context(), &out)
	if ended = err == io.EOF; err != nil && !ended || len(out.Rejected) > 0 { //nolint:errorlint // As the engine does.
		w.r.Fatalf("poll: %v, %v", err, out.Rejected)
	}
	w.delivered = append(w.delivered, out.Records...)
	return ended
}

// meanwhile lets the job do anything, at any point of a write or a rotation.
func (w *world) meanwhile() {
	if w.stored == nil {
		return
	}
	for _, step := range rapid.SliceOfN(rapid.SampledFrom([]string{"poll", "poll", "idle", "discover", "checkpoint", "kill"}), 0, 3).Draw(w.r, "job") {
		switch {
		case w.reader == nil && step == "poll":
			w.start()
		case w.reader == nil:
		case step == "poll":
			w.poll()
		case step == "idle":
			for range surveyRounds + 2 {
				w.poll()
			}
		case step == "discover":
			w.discover()
		case step == "checkpoint":
			w.checkpoint()
		default:
			w.kill()
		}
	}
}

// finish reads all that is left, and compares what was delivered with the model.
func (w *world) finish(coversRotated bool) {
	if w.reader != nil {
		if rapid.Bool().Draw(w.r, "stop cleanly") {
			w.checkpoint()
		}
		w.kill()
	}
	w.task.Once = true
	w.start()
	for ended := false; !ended; {
		ended = w.poll()
	}

	counts, origins := map[string]int{}, map[engine.Origin]bool{}
	for _, r := range w.delivered {
		line := r.Value.Payload()
		if w.header != "" {
			line = r.Value.Get("text").Text()
		}
		if counts[line]++; counts[line] > 1 || origins[r.Origin] {
			w.r.Fatalf("%q was read twice, or shares %v", line, r.Origin)
		}
		origins[r.Origin] = true
	}
	for _, f := range w.files {
		for _, line := range f.lines {
			if wanted := !f.old || coversRotated; wanted != (counts[line] == 1) {
				w.r.Fatalf("%q of %s was read %d times", line, f.name, counts[line])
			}
			delete(counts, line)
		}
	}
	for line := range counts {
		if !w.excused[line] {
			w.r.Fatalf("%q was never written", line)
		}
	}
}

func TestEveryLineThatStillExistsIsReadOnce(t *testing.T) {
	dir := t.TempDir()
	testkit.Check(t, func(r *rapid.T) {
		w := &world{t: t, r: r, dir: filepath.Join(dir, "logs"), task: enginetest.Task(t), now: time.Now(), excused: map[string]bool{}}
		must(t, os.RemoveAll(w.dir))
		w.task.Log = slog.New(slog.DiscardHandler)
		w.naming = rapid.SampledFrom([]string{"app.log.%d", "app.log-203001%02d", "app-2030-01-%02d.log", "app.%d.log", "old/app.log.%d"}).Draw(r, "naming")
		w.shifts = strings.Contains(w.naming, ".%d")
		pattern := rapid.SampledFrom([]string{"app.log", "ap?.log", "app*"}).Draw(r, "pattern")
		config := "follow: true\npaths: " + filepath.Join(w.dir, pattern)
		if rapid.Bool().Draw(r, "csv") {
			w.header, config = "text\n", config+"\nformat: csv"
		}
		w.source = configtest.Node(t, Source, config)
		w.files = []*logFile{{name: "app.log"}}
		must(t, os.MkdirAll(filepath.Join(w.dir, "old"), 0o750))
		w.create(w.log())
		for range rapid.IntRange(0, 2).Draw(r, "rotations before the job") {
			w.write(w.log())
			w.log().old = true
			w.rotateByRenaming()
		}
		if rapid.Bool().Draw(r, "lines before the job") {
			w.write(w.log())
		}
		write := func() { w.write(w.log()) }
		steps := map[string]func(){
			"write": write, "write more": write, "write again": write, "rename": w.rotateByRenaming, "copy and truncate": w.rotateByCopying,
			"compress": w.compress, "truncate": w.truncate, "delete the oldest": w.deleteOldest,
		}
		names := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(steps))), 4, 14).Draw(r, "steps")
		rapid.SyncTest(r, func(r *rapid.T) {
			w.r = r
			w.start()
			defer func() {
				if w.reader != nil {
					must(t, w.reader.Close())
				}
			}()
			for _, name := range names {
				r.Log(name)
				steps[name]()
				w.meanwhile()
			}
			w.finish(pattern == "app*" && !strings.HasPrefix(w.naming, "old/"))
		})
	})
}
