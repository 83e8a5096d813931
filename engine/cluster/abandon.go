package cluster

import (
	"context"
	"fmt"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
)

// Remains is what must be known of a spread job to start it over.
type Remains struct {
	// LastID and LastOwner are the highest checkpoint id and fencing token of the tasks' files.
	LastID    uint64
	LastOwner int64
	// Erase removes the job's topics and the tasks' files. It logs what it must leave.
	Erase func(context.Context)
}

// Abandon fails while a worker runs, and changes nothing. It needs none of the job's
// topics. home is the checkpoint that describes the cluster, and the caller holds its lease.
func (def *Definition) Abandon(ctx context.Context, home *checkpoint.Manifest) (remains Remains, err error) {
	stored, err := deploymentIn(home)
	if err != nil {
		return remains, err
	}
	s, err := def.connect(ctx)
	if err != nil {
		return remains, err
	}
	defer s.client.Close()
	err = s.patiently(ctx, func() error {
		members, err := s.members(ctx, stored.Group)
		if err == nil && len(members) > 0 {
			err = fmt.Errorf("%w (%s); stop them all first", errMismatch, namesOf(members))
		}
		return err
	})
	if err != nil {
		return remains, err
	}
	// The stages may have changed since, so the folders are found by name.
	folders, err := stores.Folders(ctx, def.Location, stored.Epoch+"-")
	if err != nil {
		return remains, err
	}
	for _, folder := range folders {
		id, owner, err := stores.Highest(ctx, def.Location, folder)
		if err != nil {
			return remains, err
		}
		remains.LastID, remains.LastOwner = max(remains.LastID, id), max(remains.LastOwner, owner)
	}
	remains.Erase = func(ctx context.Context) {
		s, err := def.connect(ctx)
		if err != nil {
			def.Options.Log.Warn("topics and files that are no longer needed are left; you may delete them", "topics", stored.Prefix+"_*", "folders", stored.Epoch+"-*", "error", err)
			return
		}
		defer s.client.Close()
		(&deployed{session: s, deployment: stored, layout: NewLayout(s.plan(), stored.Slots)}).erase(ctx)
	}
	return remains, nil
}
