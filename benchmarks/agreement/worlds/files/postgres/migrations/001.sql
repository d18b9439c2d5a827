create table orders (number text, item text, status text, price integer, age integer);
create table cancellations (number text);
insert into orders values
    ('7310', 'green tent', 'at depot 14', 240, 3),
    ('5521', 'small stove', 'on van 62', 85, 12),
    ('4408', 'long rope', 'in locker 37', 60, 45),
    ('9016', 'large lantern', 'at depot 29', 35, 30);
create table settings as select 60.0::float as deadline_seconds;
