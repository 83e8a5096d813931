//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const (
	seaweedVersion = "4.18"
	s3Region       = "us-east-1"
)

// S3Options describes a server. The zero value will do.
type S3Options struct {
	// Dir is where the folder for data and logs is created. The default is os.TempDir.
	Dir string
}

// S3 is a running SeaweedFS with its S3 gateway.
type S3 struct {
	Endpoint string
	// Bucket exists and is empty but for the object "ready".
	Bucket string
	// Key is the access key's id and its secret. It may do anything, and nothing works without it.
	Key Credentials

	dir  string
	proc *process
	// sockets are files that the server makes outside dir.
	sockets []string
}

// StartS3 installs SeaweedFS if need be and returns once it stores objects.
// After a failure nothing is left running.
func StartS3(ctx context.Context, opts S3Options) (*S3, error) {
	s := &S3{Bucket: "streamctl", Key: newCredentials("streamctl")}
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start SeaweedFS: %w", err), s.Stop())
	}
	return s, nil
}

// URL names a folder of the bucket, as a pipeline file does.
func (s *S3) URL(folder string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s", s.Bucket, folder, s.Endpoint)
}

// Env returns variables that lead an S3 client to this server with its key, and to no
// other source of credentials: neither the user's files nor a cloud's metadata service.
func (s *S3) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + s.Key.Username, "AWS_SECRET_ACCESS_KEY=" + s.Key.Password, "AWS_SESSION_TOKEN=",
		"AWS_REGION=" + s3Region, "AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (s *S3) start(ctx context.Context, opts S3Options) error {
	prefix, err := Install(ctx, "seaweedfs-"+seaweedVersion, func(dir string) error {
		return condaCreate(ctx, "SeaweedFS "+seaweedVersion, "seaweedfs="+seaweedVersion, dir)
	})
	if err != nil {
		return err
	}
	if s.dir, err = newDataDir(opts.Dir, "seaweedfs"); err != nil {
		return err
	}
	const identities = `{"identities": [{"name": "tests", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`
	if err := writeLines(s.dir, "s3.json", fmt.Sprintf(identities, s.Key.Username, s.Key.Password)); err != nil {
		return err
	}
	args := []string{
		"server", "-dir=" + s.dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{".port", ".port.grpc"} {
			port, err := FreePort(ctx)
			if err != nil {
				return err
			}
			args = append(args, fmt.Sprintf("-%s%s=%d", part, flag, port))
			if flag == ".port.grpc" {
				s.sockets = append(s.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port))
			} else if part == "s3" {
				s.Endpoint = "http://" + address(port)
			}
		}
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(prefix, "bin", "weed"), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}
	if s.proc, err = startProcess("weed", filepath.Join(s.dir, "server.log"), cmd); err != nil {
		return err
	}
	if err := s.proc.await(ctx, "to make a bucket", func(ctx context.Context) error { return s.put(ctx, "", "") }); err != nil {
		return err
	}
	return s.proc.await(ctx, "to store an object", func(ctx context.Context) error { return s.put(ctx, "/ready", "yes") })
}

// put creates the bucket, or an object in it.
func (s *S3) put(ctx context.Context, path, content string) error {
	const unsigned = "UNSIGNED-PAYLOAD"
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, s.Endpoint+"/"+s.Bucket+path, strings.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	key := aws.Credentials{AccessKeyID: s.Key.Username, SecretAccessKey: s.Key.Password}
	if err := signer.NewSigner().SignHTTP(ctx, key, request, unsigned, "s3", s3Region, time.Now()); err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict {
		err = errors.New(response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// Stop ends the server at once and deletes its data. It may be called again.
func (s *S3) Stop() error {
	err := s.proc.kill()
	for _, path := range append(s.sockets, s.dir) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
