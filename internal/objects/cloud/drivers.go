// Package cloud registers the drivers for S3, Google Cloud Storage and Azure Blob Storage with
// package objects. It links the vendors' large SDKs, so only the package that builds jobs imports it.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // Its opener, which reads the credentials from the environment, is not exported.
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2/google"

	"streamctl/internal/objects"
)

const (
	// partSize is the smallest that S3 takes. With its 10,000 parts, an object can have 48 GiB.
	partSize = 5 << 20
	// abortTimeout bounds the deletion of an abandoned upload's parts.
	abortTimeout = 5 * time.Second
)

func init() {
	register("s3", openS3)
	register("gs", openGCS)
	register("azblob", openAzure)
}

// register takes a function that fills in what depends on the vendor.
func register(scheme string, open func(context.Context, *bucket) error) {
	objects.Register(scheme, func(ctx context.Context, l objects.Location) (objects.Store, error) {
		b := &bucket{location: l, patience: time.Minute}
		// Credentials keep the context, to renew themselves with.
		if err := open(context.WithoutCancel(ctx), b); err != nil {
			return nil, fmt.Errorf("open %s: %w", l, describe(err))
		}
		return b.Sub("")
	})
}

func bucketURL(l objects.Location, options url.Values) *url.URL {
	return &url.URL{Scheme: l.Scheme, Host: l.Bucket, RawQuery: options.Encode()}
}

func openS3(ctx context.Context, b *bucket) (err error) {
	// The SDK would log a warning for each reply that has no checksum, which no ranged read has.
	options := url.Values{"response_checksum_validation": {"when_required"}}
	if given := b.location.Options; given.Has("endpoint") {
		// Other servers than Amazon's seldom have a host name for each bucket, or regions.
		options.Set("use_path_style", "true")
		if !given.Has("profile") && os.Getenv("AWS_PROFILE")+os.Getenv("AWS_REGION")+os.Getenv("AWS_DEFAULT_REGION") == "" {
			options.Set("region", "us-east-1")
		}
	}
	maps.Copy(options, b.location.Options)
	if b.blobs, err = new(s3blob.URLOpener).OpenBucketURL(ctx, bucketURL(b.location, options)); err != nil {
		return err
	}
	var client *s3.Client
	b.blobs.As(&client)
	if client.Options().Region == "" {
		return errors.New("no region is set; add ?region=NAME to the URL, or set AWS_REGION")
	}
	// The driver's own uploader buffers 16 MiB before it sends a part, and leaves the parts of an abandoned upload behind.
	uploader := transfermanager.New(client, func(o *transfermanager.Options) {
		o.PartSizeBytes, o.MultipartUploadThreshold, o.Concurrency = partSize, partSize, 1
		o.FailTimeout, o.RequestChecksumCalculation = abortTimeout, client.Options().RequestChecksumCalculation
	})
	b.beforeWrite = func(as func(any) bool) error {
		if used := (*transfermanager.Client)(nil); as(&used) {
			*used = *uploader
		}
		return nil
	}
	return nil
}

// openGCS finds the credentials itself, because the driver prints to standard output when there are none.
func openGCS(ctx context.Context, b *bucket) (err error) {
	client := gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())
	if os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		credentials, err := google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/devstorage.read_write")
		if err != nil {
			return err
		}
		if client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), credentials.TokenSource); err != nil {
			return err
		}
	}
	b.blobs, err = gcsblob.OpenBucket(ctx, client, b.location.Bucket, nil)
	return err
}

func openAzure(ctx context.Context, b *bucket) (err error) {
	b.rewritten = `"#%?`
	b.blobs, err = blob.DefaultURLMux().OpenBucketURL(ctx, bucketURL(b.location, b.location.Options))
	return err
}
