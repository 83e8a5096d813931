package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/checkpoint/versioned"
	"streamctl/engine/kit/kafkaclient"
)

// The keys in a task's partition.
const pointerKey, claimKey = "checkpoints", "claim"

const pointerVersion = 1

// pointer says which files in a task's folder are its checkpoints.
type pointer struct {
	Version int `json:"version"`
	// Retained is in order, oldest first.
	Retained []stores.Ref `json:"retained"`
}

func decodePointer(data []byte) ([]stores.Ref, error) {
	if data == nil {
		return nil, nil
	}
	var p pointer
	err := versioned.Decode("pointer to a checkpoint", data, pointerVersion, &p)
	return p.Retained, err
}

// authority implements stores.Authority with a transactional id and a partition per task.
//
// Safety does not rest on the group. An owner fences the id and only then reads the pointer, and a checkpoint
// counts only once its pointer has committed under that id. So a worker that wakes from a pause stores nothing.
type authority struct {
	*deployed
	mayTake func(context.Context) error
}

func (a *authority) taskIn(folder string) task {
	tasks := a.layout.tasks()
	return tasks[slices.IndexFunc(tasks, func(t task) bool { return a.folderOf(t) == folder })]
}

func (a *authority) Current(ctx context.Context, folder string) ([]stores.Ref, error) {
	partition := a.taskIn(folder).partition
	end, err := a.client.EndOffset(ctx, a.tasksTopic(), partition, kgo.ReadCommitted())
	if end == 0 || err != nil {
		return nil, err
	}
	last, err := a.Settings.LastValue(ctx, a.log, a.tasksTopic(), partition, pointerKey, end-1)
	if err != nil {
		return nil, err
	}
	return decodePointer(last)
}

func (a *authority) Take(ctx context.Context, folder string) (stores.Tenure, error) {
	if a.mayTake != nil {
		if err := a.mayTake(ctx); err != nil {
			return nil, err
		}
	}
	t := &tenure{deployed: a.deployed, task: a.taskIn(folder)}
	var err error
	if t.topics, err = kafkaclient.OpenCatalog(ctx, new(a.logOptions(t.task.name())), a.log); err != nil {
		return nil, err
	}
	if err := t.claim(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

type tenure struct {
	*deployed
	task      task
	topics    *kafkaclient.Catalog
	producer  *kafkaclient.Transactor
	owner     int64
	inherited []stores.Ref

	// mu keeps a Check from taking this owner's own commit for another's.
	mu sync.RWMutex
	// written is the offset of this owner's last message.
	written int64
}

func (t *tenure) message(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: t.tasksTopic(), Partition: t.task.partition, Key: []byte(key), Value: value}
}

func (t *tenure) claim(ctx context.Context) (err error) {
	if t.producer, err = kafkaclient.Fence(ctx, t.topics); err != nil {
		return err
	}
	var last []byte
	if t.written, last, err = t.producer.Claim(ctx, t.message(claimKey, []byte(t.Settings.workerName())), pointerKey); err != nil {
		return err
	}
	t.owner = t.written + 1
	t.inherited, err = decodePointer(last)
	return err
}

func (t *tenure) Owner() int64             { return t.owner }
func (t *tenure) Inherited() []stores.Ref  { return t.inherited }
func (t *tenure) Ref(id uint64) stores.Ref { return stores.Ref{ID: id, Owner: t.owner} }

func (t *tenure) Confirm(ctx context.Context, retained []stores.Ref) error {
	value, err := json.Marshal(pointer{pointerVersion, retained})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	offset, err := t.producer.Transact(ctx, func(context.Context) (*kgo.Record, error) { return t.message(pointerKey, value), nil })
	t.written = max(t.written, offset)
	return err
}

// Check asks the broker each time: a process cannot tell from within that it was paused.
func (t *tenure) Check(ctx context.Context) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	end, err := t.client.EndOffset(ctx, t.tasksTopic(), t.task.partition, kgo.ReadUncommitted())
	// Only the marker of its commit may follow this owner's last message.
	if err == nil && end > t.written+2 {
		return fmt.Errorf("%w: task %s has been taken over", checkpoint.ErrFenced, t.task.name())
	}
	return err
}

func (t *tenure) Close() error {
	if t.producer != nil {
		t.producer.Close()
	}
	t.topics.Close()
	return nil
}
