# An edit here has no effect until an admin signs it: engram policy apply
format: 1

# Whose signatures count, and for which sources. Admins may change this file.
approvers:
  - name: model@example.com
    key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDgUd+DiULrZq1F7K7iciiYjtIj9Sw+8z3h8ExmWB0zD
    admin: true
    sources: ["*"]

# Where memory comes from. On the same key, the higher priority wins.
sources:
  governance:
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

# Approval with no prompt: allow, digest (only with --expect) or forbid.
force: allow

autosave:
  enabled: false
