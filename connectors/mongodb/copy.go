package mongodb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

const (
	// leastPerRange keeps a small collection in one range.
	leastPerRange   = 5000
	rangesPerWorker = 4
	samplesPerRange = 8
	copyLogInterval = 10 * time.Second
	// blindBatch is how many documents are asked for while their size is unknown.
	blindBatch = 16
)

// page is the next documents of a range, and what is left of it afterwards.
type page struct {
	engine.Output
	task, part int
	readAt     oplog.Time
	left       idRange
}

// copyCollections carries out the position's copy tasks.
func (f *follower) copyCollections(ctx context.Context) error {
	tasks := f.position.Copies
	if len(tasks) == 0 {
		return nil
	}
	f.lag.set(placeEmit, f.position.Frontier.Wall())
	defer f.lag.set(placeEmit, time.Time{})
	defer f.task.Monitor.SetCopy(0, 0)
	if err := engine.NewBackoff(f.task.Log, "planning the copy").Persist(ctx, func() error { return f.planCopies(ctx) }); err != nil {
		return err
	}
	if err := f.truncateReplaced(ctx); err != nil {
		return err
	}
	began := time.Now()
	copied, total := f.reportCopy()
	f.task.Log.Info("copying", "collections", len(tasks), "copied", copied, "of_about", total)

	group, groupCtx := errgroup.WithContext(ctx)
	pages, parts := make(chan page), make(chan *rangeReader, countRanges(tasks))
	for t, task := range tasks {
		for p, left := range task.Ranges {
			if !left.Done {
				parts <- &rangeReader{
					cluster: f.cluster, table: oplog.TableOf(task.Namespace), pages: pages,
					next: page{task: t, part: p, left: left, readAt: max(f.position.Ahead[task.Namespace], f.position.Frontier)},
				}
			}
		}
	}
	unfinished := len(parts)
	close(parts)
	for range f.cluster.config.CopyWorkers {
		group.Go(func() (err error) {
			defer engine.Contain(&err)
			for part := range parts {
				if err := part.run(groupCtx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() (err error) {
		defer engine.Contain(&err)
		return f.deliverPages(groupCtx, pages, unfinished)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	copied, _ = f.reportCopy()
	f.task.Log.Info("copy finished", "documents", copied, "took", time.Since(began).Round(time.Millisecond))
	f.position.Copies = nil
	return f.deliver(ctx, engine.Output{})
}

func (f *follower) truncateReplaced(ctx context.Context) error {
	var out engine.Output
	for i := range f.position.Copies {
		if task := &f.position.Copies[i]; task.Replaces {
			at := f.position.Ahead[task.Namespace]
			out.Emit(&engine.Record{Op: engine.OpTruncate, Table: oplog.TableOf(task.Namespace), Time: at.Wall(), Version: at.Version(false), Origin: copyOrigin(at)})
			task.Replaces = false
		}
	}
	return f.deliver(ctx, out)
}

func copyOrigin(at oplog.Time) engine.Origin {
	return engine.Origin{Split: "copy", Position: uint64(at)}
}

func countRanges(tasks []copyTask) (n int) {
	for _, task := range tasks {
		n += len(task.Ranges)
	}
	return n
}

func (f *follower) deliverPages(ctx context.Context, pages <-chan page, unfinished int) error {
	for loggedAt := time.Now(); unfinished > 0; {
		var p page
		select {
		case p = <-pages:
		case <-ctx.Done():
			return ctx.Err()
		}
		task := &f.position.Copies[p.task]
		task.Ranges[p.part] = p.left
		task.Copied += int64(len(p.Records))
		f.position.noteRead(oplog.TableOf(task.Namespace), p.readAt)
		if err := f.deliver(ctx, p.Output); err != nil {
			return err
		}
		if p.left.Done {
			unfinished--
		}
		if copied, total := f.reportCopy(); time.Since(loggedAt) > copyLogInterval {
			loggedAt = time.Now()
			f.task.Log.Info("copying", "copied", copied, "of_about", total)
		}
	}
	return nil
}

func (f *follower) reportCopy() (copied, total int64) {
	for _, task := range f.position.Copies {
		copied += task.Copied
		total += max(task.Total, task.Copied)
	}
	f.task.Monitor.SetCopy(copied, total)
	return copied, total
}

// planCopies cuts each new task into ranges, and waits until the times to read at have reached the depth.
func (f *follower) planCopies(ctx context.Context) error {
	var late []*copyTask
	for i := range f.position.Copies {
		task := &f.position.Copies[i]
		if len(task.Ranges) == 0 {
			if err := f.cluster.planRanges(ctx, task); err != nil {
				return fmt.Errorf("planning the copy of %s: %w", task.Namespace, err)
			}
		}
		if task.Late {
			late = append(late, task)
		}
	}
	if len(late) > 0 {
		// Planning has read each collection, so any rename that was under way has finished on all shards.
		now, err := f.cluster.safeTime(ctx, endOfTime)
		if err != nil {
			return err
		}
		for _, task := range late {
			f.position.noteRead(oplog.TableOf(task.Namespace), now)
			task.Late = false
		}
	}
	return f.cluster.awaitDepth(ctx, f.position.Frontier)
}

func (c *cluster) planRanges(ctx context.Context, task *copyTask) error {
	table := oplog.TableOf(task.Namespace)
	count, err := c.router.command(ctx, table.DB, bson.D{field("count", table.Name)})
	if err != nil {
		return err
	}
	task.Total = count.Get("n").Int()
	var sample []value.Value
	if parts := min(task.Total/leastPerRange, int64(c.config.CopyWorkers*rangesPerWorker)); parts > 1 {
		// The server sorts, because only it knows the order of mixed types under the collection's collation.
		sample, err = c.router.all(ctx, table.DB, bson.D{
			field("aggregate", table.Name), field("cursor", bson.D{}),
			field("pipeline", []bson.D{
				{field("$sample", bson.D{field("size", parts*samplesPerRange)})},
				{field("$project", bson.D{field("_id", 1)})},
				{field("$group", bson.D{field("_id", "$_id")})},
				{field("$sort", bson.D{field("_id", 1)})},
			}),
		})
		if err != nil {
			return err
		}
	}
	task.Ranges = []idRange{{}}
	for i := samplesPerRange; i < len(sample); i += samplesPerRange {
		bound := []byte(sample[i].Payload())
		task.Ranges[len(task.Ranges)-1].To = bound
		task.Ranges = append(task.Ranges, idRange{From: bound})
	}
	return nil
}

// rangeReader reads one range through the router, which leaves out the copies that chunk migrations leave behind.
type rangeReader struct {
	cluster *cluster
	table   engine.Table
	pages   chan<- page
	// next is the page to come, without its documents.
	next page
	// firstBatch is the batch size with which a cursor is opened.
	firstBatch int32
	backoff    *engine.Backoff
}

func (r *rangeReader) run(ctx context.Context) error {
	r.backoff = engine.NewBackoff(r.cluster.log, "copying "+r.table.String())
	return r.backoff.Persist(ctx, func() error {
		_, err := r.cluster.readAtOrLater(ctx, r.next.readAt, func(at oplog.Time) error {
			r.next.readAt = at
			for !r.next.left.Done {
				if err := r.read(ctx); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	})
}

// read goes on with one cursor, until the range is done or another cursor would be faster.
func (r *rangeReader) read(ctx context.Context) error {
	r.firstBatch = max(r.firstBatch, blindBatch)
	byID, from, to := bson.D{field("_id", 1)}, r.next.left.From, r.next.left.To
	if len(from) > 0 && hasMaxKey(document(from)) {
		return r.sendLastPage(ctx, nil)
	}
	// Bounds on the index, because a filter such as $gt matches only ids of one type.
	find := bson.D{field("find", r.table.Name), field("hint", byID), field("sort", byID), field("batchSize", r.firstBatch), snapshotAt(r.next.readAt)}
	if len(from) > 0 {
		find = append(find, field("min", bson.Raw(from)))
	}
	if len(to) > 0 {
		find = append(find, field("max", bson.Raw(to)))
	}
	c, err := r.cluster.router.query(ctx, r.table.DB, find)
	if err != nil {
		return fmt.Errorf("copying %s: %w", r.table, err)
	}
	defer c.close()
	for held := []value.Value(nil); !r.next.left.Done; {
		docs, err := c.batch(ctx)
		if err != nil {
			return fmt.Errorf("copying %s: %w", r.table, err)
		}
		r.backoff.Succeeded()
		bytes := 0
		for _, doc := range docs {
			bytes += len(doc.Payload())
		}
		batch := perRead(len(docs), bytes)
		c.SetBatchSize(batch)
		docs = append(held, docs...)
		if c.exhausted() && len(from) > 0 && len(to) == 0 {
			return r.sendLastPage(ctx, docs)
		}
		if held, err = r.sendPage(ctx, docs, c.exhausted()); err != nil {
			return err
		}
		// A router keeps asking the shards for batches of the first size, whatever it is asked for later.
		if r.cluster.sharded && batch >= 4*r.firstBatch {
			r.firstBatch = batch
			return nil
		}
	}
	return nil
}

func hasMaxKey(doc value.Value) bool { return doc.Get("_id").Kind() == value.KindMaxKey }

// sendLastPage ends the last range. A cursor that has a min stops short of the _id MaxKey, so that is asked for by itself.
func (r *rangeReader) sendLastPage(ctx context.Context, docs []value.Value) error {
	last, err := r.cluster.router.all(ctx, r.table.DB, bson.D{
		field("find", r.table.Name), field("filter", bson.D{field("_id", bson.MaxKey{})}), snapshotAt(r.next.readAt),
	})
	if err != nil {
		return fmt.Errorf("copying %s: %w", r.table, err)
	}
	_, err = r.sendPage(ctx, append(slices.DeleteFunc(docs, hasMaxKey), last...), true)
	return err
}

// sendPage holds back the documents with the last _id, unless the range has
// ended. The rest of the range then starts at one that has not been emitted,
// and two with the same _id always meet in one page.
func (r *rangeReader) sendPage(ctx context.Context, docs []value.Value, ended bool) (held []value.Value, err error) {
	p := r.next
	p.Records = make([]engine.Record, 0, len(docs))
	for len(docs) > 0 {
		id, same := docs[0].Get("_id"), 1
		for key := oplog.CanonicalID(id); same < len(docs) && oplog.CanonicalID(docs[same].Get("_id")) == key; {
			same++
		}
		record := engine.Record{
			Op: engine.OpRead, Marks: engine.Document, Table: r.table, Key: oplog.Key(id), Value: docs[0], Version: p.readAt.Version(true),
			Time: p.readAt.Wall(), Origin: copyOrigin(p.readAt),
		}
		if same == len(docs) && !ended {
			p.left.From = []byte(record.Key.Payload())
			break
		}
		p.Emit(&record)
		for _, record.Value = range docs[1:same] {
			p.Reject(&record, errDuplicateID)
		}
		docs = docs[same:]
	}
	p.left.Done = ended
	r.next.left = p.left
	return append(held, docs...), send(ctx, r.pages, p)
}
