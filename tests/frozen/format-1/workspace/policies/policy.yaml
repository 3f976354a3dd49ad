# An edit here has no effect until an admin signs it: engram policy apply
format: 1

# Whose signatures count, and for which sources. Admins may change this file.
approvers:
  - name: approver@example.com
    key: ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBHyHCvrsHVIkanBVizc16Kwv7jdafX+lv6R5Nvl1V0e2jpDiMwFcDWhtt1TFi7mFYyfN1FPiCc5oos2r1i+LRi4=
    admin: true
    sources: ["*"]
  - name: autosave-7c1afa86
    key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICZyuyMENbxu+uMpp3GbHYErRGgdn6lJc155cVhUTmx5
    sources: [autosave-team]
    add_only: true

# Where memory comes from. On the same key, the higher priority wins.
sources:
  governance:
    folder: governance
    priority: 100
    owner: dispatcher
    visibility: team
  source-card:
    priority: 90
    owner: domain-owner
    visibility: team
  procedure-library:
    priority: 70
    owner: developer
    visibility: team
  public-knowledge:
    priority: 60
    owner: researcher
    visibility: public
  project-memory:
    priority: 50
    owner: agent
    visibility: team
  profile-memory:
    priority: 40
    owner: assistant
    visibility: private
  scout-private:
    priority: 40
    owner: scout
    visibility: private
    exclusive: true
  autosave-team:
    priority: 10
    owner: agent
    visibility: team

# What each agent identity reads (visibilities or sources) and proposes to.
# An owner always reads, and proposes to, its own sources.
actors:
  public_reader:
    reads: [public]
  team_member:
    reads: [team, public]
  reviewer:
    reads: [team, public]
    promotes: true
  assistant:
    reads: [private, public]
  agent:
    reads: [team, public, profile-memory]
    proposes: [project-memory, profile-memory]
  dispatcher:
    reads: ["*"]
    proposes: ["*"]
    promotes: true
  domain-owner:
    reads: [team, public]
  developer:
    reads: [team, public]
  researcher:
    reads: [public]
  scout:
    reads: [team, public, profile-memory, project-memory]
    proposes: [project-memory, profile-memory]

# Approval with no prompt: allow, digest (only with --expect) or forbid.
force: allow

autosave:
  enabled: true
  types: [rule, skill, knowledge]
  scopes: [workspace]
  min_confidence: 0.8
  daily_limit: 10
  requested_only: true
